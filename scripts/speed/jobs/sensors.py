"""Tables of a clock and six channels."""

from scripts.speed.bench import Input, call
from scripts.speed.jobs.shared import HOUR, predict, prepare, python_forms, read_csv
from scripts.speed.simulate import sensors
from scripts.speed.table import Job, timed, whole

SMALL, LARGE = (Input("sensors", sensors.timed_in_seconds, seconds) for seconds in (60, HOUR))
DATED = Input("sensors-dated", sensors.date_stamped, HOUR)
READ, READING = read_csv(LARGE), "`pandas.read_csv`"
MODEL = call("forms.untrained", SMALL, 10).wrote()

JOBS = (
    Job("`prepare` on a minute at 1 kHz", whole(prepare(SMALL)), READING, whole(read_csv(SMALL))),
    Job("`prepare` on an hour at 1 kHz", whole(prepare(LARGE)), READING, whole(READ)),
    Job("`ssm_hf.prepare` on the same †", timed(call("forms.prepare", LARGE)), f"{READING} †", timed(READ)),
    Job(
        "`prepare` on a date-stamped hour at 100 Hz",
        whole(prepare(DATED)),
        f"{READING} with `parse_dates`",
        whole(read_csv(DATED, parse_dates=["time"])),
    ),
    Job("`predict` on an hour at 1 kHz", whole(predict(MODEL, LARGE / "recordings")), READING, whole(READ)),
    *python_forms("an hour at 1 kHz", MODEL, LARGE / "recordings", f"{READING} †", timed(READ)),
)
