// Random dbt projects. Each is a set of numbers, its `knobs`, and the files that those give; an edit turns one knob.

import { settings } from "../support/dbt.js";
import { seededRng } from "../support/rng.js";

/** The ways in which a model's SQL may come by a number. */
const terms = {
  called: "{{ called() }}",
  handed: "{{ apply(handed) }}",
  looked_up: "{{ context['looked_up']() }}",
  packaged: "{{ tools.packaged() }}",
  dispatched: "{{ tools.spread() }}",
  package_var: "{{ tools.tuned() }}",
  project_var: "{{ var('project_var') }}",
  ENV_PLAIN: "{{ env_var('ENV_PLAIN') }}",
  ENV_IN_MACRO: "{{ setting('ENV_IN_MACRO') }}",
  ENV_IN_VAR: "{{ var('from_env') }}",
};

const macro = (name, body, parameters = "") => `{% macro ${name}(${parameters}) %}${body}{% endmacro %}`;

export class RandomProject {
  knobs = Object.fromEntries(
    [...Object.keys(terms), "seed", "source", "left", "right", "unused", "comment"].map((name) => [name, 1]),
  );
  /** With it, some models and tests fail. */
  isFaulty = true;
  models = [];
  tests = [];

  constructor(seed, size = 7) {
    const rng = seededRng(seed);
    const { pick } = rng;
    const inputs = ["ref('raw')", "source('web', 'clicks')"];
    for (let at = 0; at < size; at++) {
      const name = `m${at}`;
      const materialized = pick(["view", "table", "ephemeral"]);
      this.models.push({
        name,
        materialized,
        folder: pick(["left", "right"]),
        parents: [...new Set([pick(inputs), pick(inputs.slice(-3))])],
        terms: [...new Set([pick(Object.keys(terms)), pick(Object.keys(terms))])],
        isBroken: materialized !== "ephemeral" && rng.chance(0.08),
        unitTest: pick([undefined, undefined, undefined, "passes", materialized === "ephemeral" ? "fails" : undefined]),
      });
      inputs.push(`ref('${name}')`);
      Object.assign(this.knobs, { [`sql_${name}`]: 1, [`entry_${name}`]: 1 });
    }
    for (const subject of inputs.filter(() => rng.chance(0.5))) {
      const name = `t${this.tests.length}`;
      const other = pick([undefined, pick(inputs.filter((each) => each !== subject))]);
      const outcome = pick(["passes", "passes", "fails", "warns", "breaks"]);
      this.tests.push({ name, subject, other, outcome });
      this.knobs[`test_${name}`] = 1;
    }
  }

  get env() {
    return Object.fromEntries(
      Object.entries(this.knobs).flatMap(([name, n]) => (/^ENV/.test(name) ? [[name, `${n}`]] : [])),
    );
  }

  columnsOf(subject) {
    const data_tests = this.tests
      .filter((test) => test.subject === subject)
      .map(({ name, other, outcome }) => ({
        probe: {
          name,
          arguments: {
            ...(other && { other }),
            finds: (this.isFaulty && { fails: "true", warns: "true", breaks: "nonsense" }[outcome]) || "false",
          },
          config: {
            severity: ["warns", "breaks"].includes(outcome) ? "warn" : "error",
            limit: this.knobs[`test_${name}`],
          },
        },
      }));
    return [{ name: "v", data_tests }];
  }

  sqlOf({ name, parents, terms: own, isBroken }) {
    const sum = [
      this.knobs[`sql_${name}`],
      ...own.map((term) => terms[term]),
      ...parents.map((parent) => `(select max(v) from {{ ${parent} }})`),
    ];
    return `select 1 as id, ${sum.join(" + ")}${isBroken && this.isFaulty ? " + nonsense" : ""} as v`;
  }

  unitTestOf({ name, parents, unitTest }) {
    return {
      name: `unit_${name}`,
      model: name,
      given: parents.map((input) => ({ input, format: "sql", rows: "select 1 as id, 1 as v" })),
      expect: { rows: [{ id: unitTest === "fails" && this.isFaulty ? 2 : 1 }] },
    };
  }

  get files() {
    const { knobs, models } = this;
    const properties = {
      seeds: [{ name: "raw", columns: this.columnsOf("ref('raw')") }],
      sources: [
        {
          name: "web",
          schema: "main",
          tables: [
            { name: "clicks", identifier: `landed${knobs.source}`, columns: this.columnsOf("source('web', 'clicks')") },
            { name: "views", identifier: `other${knobs.unused}` },
          ],
        },
      ],
      models: models.map(({ name, materialized }) => ({
        name,
        config: { materialized, meta: { n: knobs[`entry_${name}`] } },
        columns: this.columnsOf(`ref('${name}')`),
      })),
      unit_tests: models.filter(({ unitTest }) => unitTest).map((model) => this.unitTestOf(model)),
    };
    return {
      "dbt_project.yml": {
        ...settings,
        version: `1.0.${knobs.comment}`,
        "packages-install-path": "vendor",
        "on-run-start": [1, 2].map((n) => `create table if not exists landed${n} as select 1 as id, ${n} as v`),
        vars: {
          project_var: knobs.project_var,
          package_var: knobs.package_var,
          unused: knobs.unused,
          from_env: "{{ env_var('ENV_IN_VAR') }}",
        },
        models: { shop: { left: { "+meta": { folder: knobs.left } }, right: { "+meta": { folder: knobs.right } } } },
      },
      "packages.yml": { packages: [{ local: "../kit" }] },
      "../kit/dbt_project.yml": { name: "tools" },
      "../kit/macros/packaged.sql": macro("packaged", knobs.packaged),
      "../kit/macros/tuned.sql": macro("tuned", "{{ var('package_var') }}"),
      "../kit/macros/spread.sql": macro("spread", "{{ adapter.dispatch('spread', 'tools')() }}"),
      "../kit/macros/duckdb.sql": macro("duckdb__spread", knobs.dispatched),
      "../kit/macros/snowflake.sql": macro("snowflake__spread", knobs.unused),
      ...Object.fromEntries(
        ["called", "handed", "looked_up", "unused"].map((name) => [`macros/${name}.sql`, macro(name, knobs[name])]),
      ),
      "macros/apply.sql": macro("apply", "{{ rule() }}", "rule"),
      "macros/setting.sql": macro("setting", "{{ env_var(name) }}", "name"),
      "macros/probe.sql":
        "{% test probe(model, column_name, finds, other=none) %}select 1 from {{ model }} a {% if other %}, {{ other }} b{% endif %} where {{ finds }}{% endtest %}",
      "seeds/raw.csv": `id,v\n1,${knobs.seed}\n`,
      "models/schema.yml": `# Revision ${knobs.comment}\n${JSON.stringify(properties, null, 2)}`,
      ...Object.fromEntries(models.map((model) => [`models/${model.folder}/${model.name}.sql`, this.sqlOf(model)])),
    };
  }
}
