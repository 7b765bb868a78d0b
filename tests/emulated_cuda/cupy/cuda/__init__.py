from . import cublas, device, memory, runtime  # noqa: F401
from .device import Device  # noqa: F401
from .stream import Event, Stream, get_current_stream  # noqa: F401
