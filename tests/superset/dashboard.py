"""The clinic's dashboard, built as a user would: ordinary datasets, charts and filters."""

import json

from epsiledger.cli.sample.clinic import REGIONS

VIRTUAL_SQL = """\
SELECT v.patient_id, v.region, v.visited_at, v.cost, v.age / 10 * 10 AS age_band, p.sex, p.plan
FROM visits v JOIN patients p ON p.patient_id = v.patient_id"""


def metric(label, sql):
    return {"expressionType": "SQL", "sqlExpression": sql, "label": label, "hasCustomLabel": True}


def where(column, operator, value):
    return {
        "expressionType": "SIMPLE",
        "clause": "WHERE",
        "subject": column,
        "operator": operator,
        "comparator": value,
    }


VISITS = metric("Visits", "COUNT(*)")
PATIENTS = metric("Patients", "COUNT(DISTINCT patient_id)")
COVER = {
    "expressionType": "SQL",
    "label": "cover",
    "sqlExpression": "CASE WHEN insured THEN 'insured' ELSE 'uninsured' END",
}
# Without these, each chart would have a row for NULL and for values that the policy does not list.
LISTED_REGIONS = where("region", "IN", list(REGIONS))
LISTED_PLANS = where("plan", "IN", ["basic", "plus", "premium"])


def number(dataset, measure, subtitle, number_format):
    options = {"metric": measure, "subtitle": subtitle, "y_axis_format": number_format}
    return (
        dataset,
        "big_number_total",
        options | {"header_font_size": 0.5, "subtitle_font_size": 0.2},
    )


BUDGET_CHART = "Queries left"
# Each one's dataset, kind and options.
CHARTS = {
    "Visits": number("visits", VISITS, "in 2024 and 2025", ",d"),
    "Patients": number("visits", PATIENTS, "with a visit", ",d"),
    "Median cost": number(
        "visits",
        metric("Median", "PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY cost)"),
        "of a visit",
        ",.0f",
    ),
    BUDGET_CHART: number(
        "budget", metric("Left", "MIN(queries_left)"), "from epsiledger.budget", ",d"
    ),
    "Visits a month, with 95% interval": (
        "visits",
        "echarts_timeseries_line",
        {
            "x_axis": "visited_at",
            "time_grain_sqla": "P1M",
            "metrics": [
                VISITS,
                metric("Low", "ci_low(COUNT(*))"),
                metric("High", "ci_high(COUNT(*))"),
            ],
            "truncateYAxis": True,
            "y_axis_bounds": [None, None],
            "x_axis_time_format": "%Y-%m",
            "adhoc_filters": [where("visited_at", "TEMPORAL_RANGE", "2024-01-01 : 2026-01-01")],
        },
    ),
    "Visits by region": (
        "visits",
        "echarts_timeseries_bar",
        {
            "x_axis": "region",
            "metrics": [VISITS],
            "groupby": [COVER],
            "stack": "Stack",
            "orientation": "horizontal",
            "x_axis_sort": "sum",
            "x_axis_sort_asc": True,
            "adhoc_filters": [LISTED_REGIONS],
        },
    ),
    "Patients by plan": (
        "visits_with_patients",
        "pie",
        {
            "groupby": ["plan"],
            "metric": PATIENTS,
            "donut": True,
            "label_type": "percent",
            "labels_outside": False,
            "outerRadius": 85,
            "innerRadius": 45,
            "adhoc_filters": [LISTED_PLANS],
        },
    ),
    "Commonest diagnoses": (
        "visits",
        "treemap_v2",
        {"groupby": ["diagnosis"], "metric": VISITS, "row_limit": 8, "sort_by_metric": True},
    ),
    "Visits by age and plan": (
        "visits_with_patients",
        "heatmap_v2",
        {
            "x_axis": "age_band",
            "groupby": "plan",
            "metric": VISITS,
            "linear_color_scheme": "schemeBlues",
            "left_margin": 12,
            "bottom_margin": 12,
            "normalize_across": "heatmap",
            "sort_x_axis": "alpha_asc",
            "sort_y_axis": "alpha_desc",
            "show_legend": False,
            "adhoc_filters": [LISTED_PLANS, where("age_band", "<", 100)],
        },
    ),
    "Mean age by region": (
        "visits",
        "table",
        {
            "query_mode": "aggregate",
            "groupby": ["region"],
            "metrics": [
                metric("Mean age", "AVG(age)"),
                metric("Low", "ci_low(AVG(age))"),
                metric("High", "ci_high(AVG(age))"),
            ],
            "show_cell_bars": False,
            "column_config": {n: {"d3NumberFormat": ",.1f"} for n in ("Mean age", "Low", "High")},
            "adhoc_filters": [LISTED_REGIONS],
        },
    ),
}
# Rows, each with its height and its charts' widths in twelfths.
LAYOUT = [(19, [3, 3, 3, 3]), (44, [4, 4, 4]), (46, [4, 4, 4])]
COLOURS = {
    **dict.fromkeys(("Visits", "insured"), "#2171b5"),
    **dict.fromkeys(("Low", "High", "uninsured", "plus"), "#9ecae1"),
    **{f"A{number:02}": "#9ecae1" for number in range(40)},
    "basic": "#4292c6",
    "premium": "#fdae6b",
}


def add_datasets(superset, database):
    def add(schema, name, **more):
        body = {"database": database, "schema": schema, "table_name": name}
        return superset.call("POST", "dataset/", **body, **more)["id"]

    return {
        "visits": add("public", "visits"),
        "visits_with_patients": add("public", "visits_with_patients", sql=VIRTUAL_SQL),
        "budget": add("epsiledger", "budget"),
    }


def add_dashboard(superset, datasets, definitions):
    """Gives its id, and its charts' ids by name."""
    title = "Clinic, through epsiledger"
    dashboard = superset.call("POST", "dashboard/", dashboard_title=title, published=True)["id"]
    charts = {}
    for name, (dataset, kind, options) in definitions.items():
        common = {"viz_type": kind, "datasource": f"{datasets[dataset]}__table", "row_limit": 1000}
        charts[name] = superset.call(
            "POST",
            "chart/",
            slice_name=name,
            viz_type=kind,
            datasource_id=datasets[dataset],
            datasource_type="table",
            params=json.dumps(common | options),
            dashboards=[dashboard],
        )["id"]
    metadata = {
        "native_filter_configuration": _filters(datasets["visits"], charts.get(BUDGET_CHART, 0)),
        "label_colors": COLOURS,
        "positions": _positions(charts),
    }
    superset.call("PUT", f"dashboard/{dashboard}", json_metadata=json.dumps(metadata))
    return dashboard, charts


def _filters(dataset, excluded_chart):
    def native(name, kind, column=None, **controls):
        return {
            "id": f"NATIVE_FILTER-{name}",
            "type": "NATIVE_FILTER",
            "name": name,
            "filterType": kind,
            "targets": [{"datasetId": dataset, "column": {"name": column}} if column else {}],
            "controlValues": controls,
            "defaultDataMask": {"extraFormData": {}, "filterState": {}, "ownState": {}},
            "cascadeParentIds": [],
            "scope": {"rootPath": ["ROOT_ID"], "excluded": [excluded_chart]},
        }

    return [
        native("Region", "filter_select", "region", multiSelect=True),
        native("Cost", "filter_range", "cost"),
        native("Period", "filter_time"),
    ]


def _positions(charts):
    def part(kind, name, parents, children=(), **meta):
        positions[name] = {
            "type": kind,
            "id": name,
            "parents": parents,
            "children": list(children),
            "meta": meta,
        }
        return name

    positions, remaining, rows = {"DASHBOARD_VERSION_KEY": "v2"}, iter(charts.items()), []
    for place, (height, widths) in enumerate(LAYOUT):
        above, row = ["ROOT_ID", "GRID_ID"], f"ROW-{place}"
        cells = [
            part(
                "CHART",
                f"CHART-{chart}",
                [*above, row],
                chartId=chart,
                sliceName=name,
                width=width,
                height=height,
            )
            for width, (name, chart) in zip(widths, remaining, strict=False)
        ]
        rows.append(part("ROW", row, above, cells, background="BACKGROUND_TRANSPARENT"))
    part("ROOT", "ROOT_ID", [], [part("GRID", "GRID_ID", ["ROOT_ID"], rows)])
    return positions
