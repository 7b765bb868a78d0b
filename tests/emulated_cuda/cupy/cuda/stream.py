"""Work is done as it is queued, so there is never anything to wait for."""


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._recorded = False

    def synchronize(self):
        if not self._recorded:
            raise RuntimeError("Waiting for an event that was never recorded orders nothing")


class Stream:
    def __init__(self, *, non_blocking=False):
        self.is_non_blocking = non_blocking

    def record(self, event=None):
        event = event or Event()
        event._recorded = True
        return event

    def wait_event(self, event):
        event.synchronize()

    def synchronize(self):
        self.record().synchronize()


def get_current_stream():
    return Stream()
