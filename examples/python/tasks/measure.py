import json
import sys
from datetime import date

day = date.fromisoformat(sys.argv[1])
task = json.load(sys.stdin)
print(f"measuring {day}, attempt {task['attempt']}", file=sys.stderr)  # the log

celsius = [day.day + change for change in (-2.5, 0, 4)]  # stands in for your extract
json.dump({"celsius": celsius}, sys.stdout)  # the output
