"""The web console.

A *viewer* is who looks at it, as a *sign-in* tells. The *app* is its pages, which can be mounted anywhere. The
*local* console puts the app on a loopback port that all brokers of one `state_dir` share; a one-time *code* in a
link is exchanged there for a *session* cookie.
"""
