"""The adapter for the operating system: files, other programs, mail, logs, metrics and sockets."""

from tracemask.adapter import Adapter
from tracemask_integrations.clients.system import (
    files,
    handles,
    logs,
    mail,
    metrics,
    programs,
    unread,
)


def _prepare() -> None:
    unread.watch()
    handles.watch_open_files()


ADAPTER = Adapter(
    [*files.SEAMS, *programs.SEAMS, *mail.SEAMS, *logs.SEAMS, *metrics.SEAMS, *unread.SEAMS],
    is_client=True,
    prepare=_prepare,
)
