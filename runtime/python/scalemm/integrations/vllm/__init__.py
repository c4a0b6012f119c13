"""The vLLM plugin. Every vLLM process calls `register`, and nothing more runs unless asked for."""

import importlib
import importlib.metadata
from typing import Any

from ..._C import Error

METHOD = "scalemm"
# The plugin relies on how vLLM loads and shards layers, which changes with each release.
SUPPORTED = "0.26"


def _load_config() -> Any:
    found = importlib.metadata.version("vllm")
    if not found.startswith(f"{SUPPORTED}."):
        raise Error(
            f"vLLM is {found}, but --quantization {METHOD} needs {SUPPORTED}; install "
            f"'vllm=={SUPPORTED}.*', or leave the option out"
        )
    return importlib.import_module(".config", __package__).ScalemmConfig()


def register() -> None:
    from vllm.model_executor.layers.quantization import register_quantization_config
    from vllm.model_executor.layers.quantization.base_config import QuantizationConfig

    class Entry(QuantizationConfig):  # type: ignore[misc]
        """Stands for the real config, whose imports could fail with another version of vLLM."""

        def __new__(cls) -> Any:
            return _load_config()

        @classmethod
        def from_config(cls, config: dict[str, Any]) -> Any:
            return _load_config()

        @staticmethod
        def get_config_filenames() -> list[str]:
            return []

        @classmethod
        def override_quantization_method(
            cls, hf_quant_cfg: Any, user_quant: str | None, *_: Any, **__: Any
        ) -> str | None:
            return METHOD if user_quant == METHOD else None

    register_quantization_config(METHOD)(Entry)
