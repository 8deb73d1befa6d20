"""The outputs that an address can name: a serial port, and OSC over UDP."""

import os
import re
import socket
import time
from contextlib import suppress
from urllib.parse import urlsplit

from ssm_hf.errors import InputError, import_extra
from ssm_hf.live.readings import Event

DEFAULT_BAUD = 115_200
# Opening its port restarts an Arduino Uno, whose bootloader would swallow a trigger.
RESTART_SECONDS = 2.0
_WRITE_TIMEOUT_SECONDS = 0.5
_SPOILER = b"!\n"
_FORMS = "Give a serial port, such as /dev/ttyACM0, COM3 or COM3@9600, or osc://HOST:PORT."


def open_device(address: str) -> "SerialPort | OscPort":
    try:
        if address.lower().startswith("osc://"):
            parts = urlsplit(address)
            if parts.hostname and parts.port:
                return OscPort(parts.hostname, parts.port, parts.path.rstrip("/") or "/trigger")
        elif serial := re.fullmatch(r"((?:(?!://).)+?)(?:@([1-9][0-9]{0,7}))?", address):
            return SerialPort(serial[1], int(serial[2] or DEFAULT_BAUD))
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"--send {address}: cannot be opened ({cause}). {_FORMS}") from None
    raise InputError(f"--send {address}: is not an address. {_FORMS}")


class SerialPort:
    """Writes a line for each trigger, as `--trigger` spells it, after its source's name if any: "cage1:groom@1"."""

    def __init__(self, port: str, baud: int) -> None:
        self._serial = import_extra("serial", "send")
        self._port = self._serial.Serial(None, baud, write_timeout=_WRITE_TIMEOUT_SECONDS, exclusive=True)
        self._port.port = port
        self._lead, self._ready_moment = b"", 0.0
        self._open()
        time.sleep(RESTART_SECONDS)

    def __call__(self, event: Event) -> None:
        if not self._port.is_open:
            self._open()
        if time.perf_counter() < self._ready_moment:
            raise OSError("the port has only just been opened again")
        try:
            self._port.write(self._lead + _line(event))
            self._lead = b""
        except self._serial.SerialTimeoutException:
            # What is stuck must not arrive late, and a line that was cut must not pass for a whole one.
            self._port.reset_output_buffer()
            self._lead = _SPOILER
            raise TimeoutError("it is blocked") from None
        except OSError:
            self._port.close()
            with suppress(OSError):  # The cable may be back already.
                self._open()
            raise

    def send_at_once(self, event: Event) -> bool:
        """Whether it took the whole line without waiting. On Windows the port has no descriptor to try."""
        if self._lead or time.perf_counter() < self._ready_moment:
            return False
        try:
            written = os.write(self._port.fileno(), line := _line(event))
        except OSError:
            return False
        self._lead = _SPOILER if written < len(line) else b""
        return not self._lead

    def close(self) -> None:
        self._port.close()

    def _open(self) -> None:
        self._port.open()
        self._lead, self._ready_moment = b"", time.perf_counter() + RESTART_SECONDS


def _line(event: Event) -> bytes:
    source = f"{event.source}:" if event.source else ""
    ahead = f"@{event.ahead_seconds:.3g}" if event.ahead_seconds else ""
    return f"{source}{' '.join(event.label.split())}{ahead}\n".encode()


class OscPort:
    """Sends a message for each trigger: its source, label, seconds ahead, score and seconds, tagged "ssffd"."""

    def __init__(self, host: str, port: int, path: str) -> None:
        self._builder, self._path = import_extra("pythonosc.osc_message_builder", "send").OscMessageBuilder, path
        # Not python-osc's client: only a connected socket learns that nobody listens. IPv4, as Bonsai listens.
        place = socket.gethostbyname(host), port
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.connect(place)
        self._socket.setblocking(False)

    def __call__(self, event: Event) -> None:
        message = self._builder(self._path)
        values = event.source, event.label, event.ahead_seconds, event.score, event.seconds
        for value, tag in zip(values, "ssffd", strict=True):
            message.add_arg(value, tag)
        # Another machine's refusal comes back late, and would stop this message if it were not taken first.
        earlier = self._take_error()
        self._socket.send(message.build().dgram)
        if code := self._take_error():
            raise OSError(code, os.strerror(code))
        if earlier:
            raise OSError(earlier, f"{os.strerror(earlier)}, at the trigger before")

    def send_at_once(self, event: Event) -> bool:
        self(event)
        return True

    def close(self) -> None:
        self._socket.close()

    def _take_error(self) -> int:
        return self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
