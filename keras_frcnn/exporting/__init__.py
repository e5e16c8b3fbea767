"""TFLite files and TF Serving folders."""

from keras_frcnn.exporting.run import ExportReport, export

__all__ = ["ExportReport", "export"]
