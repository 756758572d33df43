"""Mistakes that a user can mend. Each message names the thing, the cause and the way out."""


class PlanemarkError(Exception):
    """Shown as one message, without a traceback."""


class ImageError(PlanemarkError):
    """A picture cannot be read."""


class TargetError(PlanemarkError):
    """A target's picture, box or name cannot be used."""


class NoTargetError(TargetError):
    """There is nothing to look for."""


class UnknownTargetError(TargetError):
    """No target has that name."""


class TargetChangedError(TargetError):
    """A project's target was changed or deleted while it was in use."""


class ParamsError(PlanemarkError):
    """params.yaml cannot be used."""


class FormatError(PlanemarkError):
    """A stored or typed file is missing, damaged or from a newer release."""


class TrainingError(PlanemarkError):
    """A stage cannot make its output."""


class ProjectError(PlanemarkError):
    """The folder or the installation is not ready for the command."""


def is_out_of_memory(error: Exception) -> bool:
    """OpenCV and ONNX Runtime say so only in words."""
    words = ("Insufficient memory", "Failed to allocate", "bad_alloc", "bad allocation")
    return isinstance(error, MemoryError) or any(word in str(error) for word in words)
