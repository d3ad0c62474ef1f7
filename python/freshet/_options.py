"""The types of the builder's options, for editors and type checkers. freshet checks the values when it loads a file."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, timedelta
from os import PathLike
from typing import Any, Literal, TypedDict

Duration = str | timedelta
"""A text such as `90s` or `1h30m`, or a `timedelta`."""
Path = str | PathLike[str]
NodeName = str | Callable[..., Any]
"""A node's name, or its decorated function."""


class Labels(TypedDict, total=False):
    description: str
    owner: str
    """The person or team responsible. A node inherits its graph's owner unless it names its own."""
    tags: Sequence[str]
    """Words to filter by. A node also has its graph's tags."""


class Defaults(TypedDict, total=False):
    pool: str | Sequence[str]
    retries: int
    retry_on: Literal["transient", "any"]
    timeout: Duration
    ignore_env: Sequence[str]
    branchable: bool
    stdout: Literal["output", "log"]
    env: Mapping[str, str]


class Pool(TypedDict, total=False):
    limit: int
    """The most tasks that run at once."""
    rate: str
    """The most starts of tasks and calls of `ctx.throttle` in any such period, as in `20/s`, `1000/h` or `100/15m`."""


class GraphOptions(Labels, total=False):
    partition: Literal["none", "minutely", "hourly", "daily", "weekly", "monthly"]
    """The period that one run processes. The default is `none`."""
    timezone: str
    """The IANA time zone of the schedule and of partition boundaries. The default is UTC."""
    schedule: str
    """A cron expression with five fields, such as `30 2 * * *`."""
    start: str | date
    """The graph's first partition."""
    days: str
    """The weekdays that have a daily partition, such as `mon-fri`."""
    except_: Collection[str | date]
    """The dates that have no daily partition, such as holidays."""
    week_start: str
    """The day on which weekly partitions start, such as `sun`. The default is Monday."""
    catchup: Duration
    """How far back the daemon starts runs for ticks that it missed."""
    lookback: int
    """The number of earlier partitions that each tick also reruns, to pick up late data."""
    current: bool
    """Makes each tick rerun the partition that is still open."""
    trigger: Literal["sources", "any_source", "keys"]
    """Makes the daemon start a partition once all of its sources exist, or any one, or `keys_from` lists its key."""
    refresh: bool
    """Makes the daemon rerun the nodes that become stale when a source is materialized again."""
    debounce: Duration
    """Makes a trigger or a refresh wait until the sources have not changed for this long."""
    vars: Mapping[str, Any]
    """The variables that a run accepts, with their default values."""
    keys: Sequence[str]
    """Partition keys, such as customers or regions. The graph has one run for each key in each period."""
    keys_from: str
    """An asset of another graph whose newest output lists the partition keys."""
    pools: Mapping[str, Pool]
    """The limits and rates of pools, by name. They hold for all graphs and processes together."""
    defaults: Defaults
    """Settings for nodes that do not set their own."""
    max_active_runs: int
    """The most runs of this graph that may have queued or running tasks at one time."""
    files: Sequence[Path]
    """Patterns of the files that `publish` ships besides the project's modules, relative to this file's folder."""
    secrets: Sequence[str]
    """Environment variables to mask, besides those with names like `*_TOKEN`."""
    python: Path
    """The interpreter that runs the functions: a command, or the path of a program or a virtual environment."""
    renamed_from: str
    """The graph's old name, whose runs and schedule it keeps."""


class NodeOptions(Labels, total=False):
    name: str
    """The node's name. The default is the function's."""
    consumes: Sequence[NodeName]
    """Assets and sources to read, besides those that the function's parameters name."""
    after: Sequence[NodeName]
    """Nodes of any kind that must run first."""
    schema: Any
    """A pydantic model or adapter, or a function, that validates the result and returns the output."""
    retries: int
    """The number of attempts after the first. The default is 0."""
    retry_delay: Duration
    """The delay before the first retry, which doubles for each later retry. The default is one second."""
    retry_on: Literal["transient", "any"]
    """The errors of an operator that are retried. `any` includes permanent errors, such as exit status 1."""
    timeout: Duration
    """The time limit for one attempt."""
    pool: str | Sequence[str]
    priority: int
    """The order among the ready tasks of a pool: a higher priority starts first. The default is 0."""
    isolate: bool
    """Runs each attempt of the function in a new process."""
    once: bool
    """Keeps the node from becoming stale after it succeeds."""
    batch: int
    """The most adjacent partitions that one task processes. It returns a dict by partition key, a table or None."""
    partition_by: str
    """The column by which the table of a batch is split into partitions."""
    in_backfills: bool
    """Whether backfills run the node."""
    skip_on: int
    """The exit status that marks the task of a `shell` or `subprocess` as skipped."""
    cwd: Path
    """The working folder of a `shell` or `subprocess` program."""
    reads: Sequence[Path]
    """Files whose changes make the node stale, besides those that freshet sees it read."""
    reads_env: Sequence[str]
    """Environment variables whose changes make the node stale, besides those that its code names."""
    ignore_env: Sequence[str]
    """Environment variables whose changes do not make the node stale."""
    branchable: bool
    """Lets the node run on a branch. Set it if the node writes nothing that production uses."""
    writes: Sequence[Path]
    """Files that the node writes. It becomes stale if one is deleted or changed."""
    cutoff: bool
    """Keeps downstream nodes fresh when a rerun gives the same output and the same `writes` files."""
    renamed_from: str | Mapping[str, str]
    """The node's old name, whose history it keeps. For `assets`, a mapping from new names to old ones."""


class MappedOptions(NodeOptions, total=False):
    each: NodeName
    """An upstream whose output is a list. The function runs for each `ctx.item`, and the output is the results."""


class AssetOptions(MappedOptions, total=False):
    fresh_within: Duration
    """Marks the asset as late when its newest data is older than this."""
    unique: Sequence[str]
    """Adds a check that no two rows of the asset's table have the same values in these columns."""
    not_null: Sequence[str]
    """Adds a check that these columns of the asset's table hold no null."""
    keep: Duration
    """Lets `--retention` remove the tables of partitions that are older than this."""


class AssetsOptions(NodeOptions, total=False):
    fresh_within: Duration
    keep: Duration


class TaskOptions(MappedOptions, total=False):
    trigger_rule: Literal["all_succeeded", "all_done", "one_failed"]
    """When the task runs. With any rule but the first, an input may be `None`."""
    rearm: bool
    """Reruns an `all_done` or `one_failed` task whenever an upstream has a newer result."""
    blocks: Sequence[NodeName]
    """Nodes that must wait for this one without consuming it."""


class CheckOptions(MappedOptions, total=False):
    severity: Literal["error", "warn"]
    """With `warn`, a failure is reported, but blocks no node and fails no run."""
    warn_on: int
    blocks: Sequence[NodeName]


class SourceOptions(TypedDict, total=False):
    asset: NodeName
    """The asset to read. The default is the source's name."""
    latest: bool
    """Reads the asset's newest successful partition."""
    all: bool
    """Reads every partition that has been made: as one table, or else as a list in time order."""
    partial: bool
    """Reads those partitions of the range that have been made so far, and does not wait for the rest."""
    optional: bool
    """Makes the source `None` if it has not come within `timeout`, or at once without one."""
    last: int
    """Reads this many partitions as a list, ending with the last one that covers the run's partition."""
    offset: int
    """Shifts the partitions that are read. For example, -1 reads one partition earlier."""
    timeout: Duration
    """How long consumers wait for the source before they fail, or go on without an optional one."""


class AlertOptions(TypedDict, total=False):
    on: Sequence[Literal["failed", "recovered", "late"]]
    format: Literal["slack", "json"]


class DbtOptions(TypedDict, total=False):
    one_node: bool
    """Adds a single node that runs `dbt build`, instead of a node for each model and test."""
    select: str
    exclude: str
    target: str
    prefix: str
    sources: Mapping[str, NodeName]
    """Maps a dbt source, such as `raw.orders`, to the asset that loads it."""
    ignore_env: Sequence[str]
    manifest: Path
