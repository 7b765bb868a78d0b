from . import runtime, stream


class Device:
    compute_capability = "89"

    def __init__(self, device=None):
        self.id = 0 if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __hash__(self):
        return self.id

    def __enter__(self):
        if self.id != 0:
            raise runtime.CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        return self

    def __exit__(self, *_):
        return None

    def synchronize(self):
        stream.get_current_stream().synchronize()


def get_cublas_handle():
    return 1
