from datetime import date
from unittest import mock

import pytest

from freshet import Graph, shell
from freshet.testing import GraphError, Skipped, context, run_graph

g = Graph("sales", partition="daily", vars={"minimum": 5})
g.source("rates", latest=True)


def fetch(day):
    raise ConnectionError("there is no network in a test")


@g.asset(retries=1, retry_delay="1h")
def orders(ctx):
    return fetch(ctx.partition.date) or ctx.skip("no orders")


@g.asset
def total(ctx, orders, rates):
    ctx.state.put("seen", len(orders))
    return sum(each for each in orders if each >= ctx.vars["minimum"]) * rates + ctx.state.get("seen").value


g.task("echo", shell("echo {{ upstream.total }}"), after=[total])


def test_a_decorated_function_is_a_plain_function():
    with mock.patch(f"{__name__}.fetch", side_effect=lambda day: [day.day]):
        assert orders(context(date(2026, 9, 15))) == [15]
    with mock.patch(f"{__name__}.fetch", return_value=[]), pytest.raises(Skipped):
        orders(context(date(2026, 9, 15)))


def test_run_graph_runs_operators_and_calls_functions_where_mocks_apply():
    with mock.patch(f"{__name__}.fetch", return_value=[2**70, 1]) as fetched:
        result = run_graph(g, partition=date(2026, 9, 15), stubs={"rates": 2})
    fetched.assert_called_once_with(date(2026, 9, 15))
    assert (result.status, result.outputs["echo"], result.errors) == ("complete", 2**71 + 2, {})


def test_a_stub_is_an_output_or_a_function():
    stubs = {"rates": 1, "orders": lambda ctx: [ctx.vars["minimum"], 0]}
    assert run_graph(g, vars={"minimum": 7}, stubs=stubs).outputs["total"] == 9


def test_an_optional_source_without_a_stub_is_none():
    patient = Graph("patient")
    patient.source("late", optional=True, timeout="1h")

    @patient.asset
    def seen(late: int):
        return [late]

    assert run_graph(patient).outputs["seen"] == [None]


def test_a_failure_is_retried_at_once_and_then_reported():
    result = run_graph(g, stubs={"rates": 1})
    assert result.status == "failed"
    assert result.errors["orders"].startswith("ConnectionError: there is no network")


@pytest.mark.parametrize(
    ("stubs", "message"),
    [
        ({}, "the source rates needs a value"),
        ({"rates": 1, "ordrs": []}, 'has no node "ordrs"'),
        ({"rates": 1, "total": lambda other: 1}, 'the parameter "other"'),
    ],
)
def test_wrong_stubs_are_refused(stubs, message):
    with pytest.raises(GraphError, match=message):
        run_graph(g, stubs=stubs)


def test_a_run_has_its_item_and_a_calendar_takes_dates():
    loads = Graph("loads", partition="daily", except_={date(2026, 9, 15)}, keys_from="files", trigger="keys")

    @loads.task
    def load(ctx):
        return [ctx.partition.by, ctx.partition.item]

    item = {"id": 7, "size": 2**70}
    assert load(context(partition_item=item)) == ["7", item]
    assert run_graph(loads, partition=date(2026, 9, 16), partition_item=item).outputs["load"] == ["7", item]
    assert run_graph(loads, partition="2026-09-16=a").outputs["load"] == ["a", "a"]
    with pytest.raises(GraphError, match="there is no partition 20260915"):
        run_graph(loads, partition=date(2026, 9, 15), partition_item=item)
