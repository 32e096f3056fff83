// Exchanges the code in the link for a session. Without a good one, an earlier session may still do.
async function signIn() {
  const code = location.hash.slice(1);
  history.replaceState(null, "", "/");
  if (code) {
    const answer = await fetch("/sign-in", { method: "POST", body: new URLSearchParams({ code }) });
    if (answer.ok) localStorage.home = (await answer.json()).home;
  }
  if (localStorage.home) location.replace(localStorage.home);
}

if ("entrance" in document.body.dataset) {
  addEventListener("hashchange", signIn);
  signIn();
}
