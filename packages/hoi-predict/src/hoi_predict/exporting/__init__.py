"""A model as an ONNX file. Only `writing` may be imported without the extra `onnx`."""

from hoi_predict.exporting.writing import Exported, export_onnx

__all__ = ["Exported", "export_onnx"]
