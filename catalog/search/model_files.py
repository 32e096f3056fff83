"""Where a model's two files are: in a folder, or in the Hugging Face cache once downloaded."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

TOKENIZER = "tokenizer.json"
# The int8 form is a quarter of the size, and finds tools as well.
NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


@dataclass(frozen=True)
class ModelFiles:
    tokenizer: Path
    network: Path


def name_or_folder(model: str, beside: Path) -> str | Path:
    """A folder where there is one, or where the text can be no name on the hub."""
    folder = beside / os.path.expanduser(model)  # noqa: PTH111 (pathlib raises for an unknown user)
    return model if _HUB_NAME.fullmatch(model) and not os.path.isdir(folder) else folder  # noqa: PTH112


def locate(model: str | Path) -> ModelFiles:
    """A path is a folder; text is a name on the Hugging Face Hub."""
    if isinstance(model, str):
        return _from_hub(model)
    network = next((model / name for name in NETWORKS if (model / name).is_file()), None)
    if network is None or not (model / TOKENIZER).is_file():
        raise FileNotFoundError(f"the folder must hold {TOKENIZER} and one of {', '.join(NETWORKS)}")
    return ModelFiles(model / TOKENIZER, network)


def _from_hub(name: str) -> ModelFiles:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    # A model that is here already is used as it is: no request, and no update that would change the results.
    tokenizer, *networks = (try_to_load_from_cache(name, file) for file in (TOKENIZER, *NETWORKS))
    network = next((each for each in networks if isinstance(each, str)), None)
    if isinstance(tokenizer, str) and network:
        return ModelFiles(Path(tokenizer), Path(network))

    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # It reports every retry.
    tokenizer = hf_hub_download(name, TOKENIZER)
    for file in NETWORKS:
        with suppress(RemoteEntryNotFoundError):
            return ModelFiles(Path(tokenizer), Path(hf_hub_download(name, file)))
    raise FileNotFoundError(f"it has none of {', '.join(NETWORKS)}")
