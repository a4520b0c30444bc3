"""The command: measures, and then writes the report."""

import signal
import sys
from types import FrameType

from . import options as command_line
from . import plots, schedule, table
from .processes import Failure
from .results import Results

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt(_number: int, _frame: FrameType | None) -> None:
    # A second signal must not cut the cleaning up short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> int:
    options = command_line.parse(schedule.ROW_NAMES, schedule.DEFAULT_ROWS)
    results = Results.load(options.out / "results.json")
    status = 0
    if not options.report_only:
        for number in STOP_SIGNALS:
            signal.signal(number, interrupt)
        try:
            status = 0 if schedule.run(options, results) else 1
        except KeyboardInterrupt:
            print("Interrupted. What was measured is kept.", file=sys.stderr)
            status = 130
    if results.measurements:
        text = table.render(results)
        images = "".join(f"\n![{title}]({name})\n" for name, title in plots.draw(results, options.out))
        (options.out / "results.md").write_text(text + images, encoding="utf-8")
        print(text, end="")
    elif options.report_only:
        raise Failure(f"there are no measurements in {results.path}")
    return status


try:
    sys.exit(main())
except (Failure, OSError) as error:
    sys.exit(f"compare: {error}")
