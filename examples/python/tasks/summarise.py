import json
import os
import sys
from statistics import mean

celsius = json.load(sys.stdin)["inputs"]["measure"]["celsius"]
print(f"summarising {len(celsius)} readings")  # the log, since the node has stdout = "log"

with open(os.environ["FRESHET_OUTPUT"], "w", encoding="utf-8") as output:
    json.dump({"mean": mean(celsius), "highest": max(celsius)}, output)
