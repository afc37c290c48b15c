// Opens a dashboard's variables with Grafana's own library, against a stand-in for Prometheus.

import "./browser";

import { readFileSync } from "node:fs";

import { type DataFrame, type ScopedVars, createDataFrame, urlUtil } from "@grafana/data";
import { type DataSourceSrv, setDataSourceSrv } from "@grafana/runtime";
import {
  CustomVariable,
  EmbeddedScene,
  QueryVariable,
  SceneCanvasText,
  SceneTimeRange,
  SceneVariableSet,
  sceneGraph,
} from "@grafana/scenes";
import { lastValueFrom } from "rxjs";

/** The labels of one series. The stand-in gives the same series for every metric. */
export type Series = Record<string, string>;

interface VariableModel {
  type: string;
  name: string;
  query: string;
  regex?: string;
  sort?: number;
  multi?: boolean;
  includeAll?: boolean;
  allValue?: string;
  skipUrlSync?: boolean;
  current?: { text: string; value: string };
}

export interface PanelModel {
  title: string;
  targets?: { expr: string }[];
  panels?: PanelModel[];
  fieldConfig?: { overrides: { properties: { id: string; value: unknown }[] }[] };
}

export interface DashboardModel {
  links: { title: string; url: string }[];
  panels: PanelModel[];
  templating: { list: VariableModel[] };
}

/** The tests run from the project's root. */
export function load(name: string): DashboardModel {
  return JSON.parse(readFileSync(`dashboards/${name}.json`, "utf8")) as DashboardModel;
}

/** Writes a value into PromQL as Grafana's Prometheus data source does. */
function forPrometheus(value: unknown, variable: { multi?: boolean; includeAll?: boolean }): string {
  if (!variable.multi && !variable.includeAll) return String(value);
  const escaped = [value].flat().map((one) => String(one).replaceAll(/[$^*{}[\]+?.()|]/g, "\\\\$&"));
  return escaped.length === 1 ? escaped.join("") : `(${escaped.join("|")})`;
}

export class OpenDashboard {
  private readonly scene: EmbeddedScene;
  private readonly variables: QueryVariable[];

  private constructor(
    readonly model: DashboardModel,
    private readonly stored: Series[],
  ) {
    const queried = model.templating.list.filter((variable) => variable.type === "query");
    this.variables = queried.map(
      ({ name, query, regex, sort, multi, includeAll, allValue, skipUrlSync, current }) =>
        new QueryVariable({
          name,
          query,
          regex: regex ?? "",
          sort,
          isMulti: multi,
          includeAll,
          defaultToAll: Boolean(includeAll),
          allValue,
          skipUrlSync,
          value: current?.value ?? "",
          text: current?.text ?? "",
        }),
    );
    const source = new CustomVariable({ name: "datasource", value: "prometheus", text: "prometheus" });
    this.scene = new EmbeddedScene({
      $timeRange: new SceneTimeRange(),
      $variables: new SceneVariableSet({ variables: [source, ...this.variables] }),
      body: new SceneCanvasText({ text: "" }),
    });
  }

  /** Takes the variables from the URL, and then refreshes each in turn, as Grafana does when a page loads. */
  static async at(url: string, stored: Series[]): Promise<OpenDashboard> {
    const [path = "", query = ""] = url.split("?");
    const dashboard = new OpenDashboard(load(path.replace("/d/daemonset-exporter-", "")), stored);
    const metricFindQuery = async (text: string): Promise<{ text: string }[]> => dashboard.options(text);
    setDataSourceSrv({ get: async () => ({ metricFindQuery }) } as unknown as DataSourceSrv);

    const parameters = new URLSearchParams(query);
    for (const variable of dashboard.variables) {
      for (const key of variable.urlSync?.getKeys() ?? []) {
        const values = parameters.getAll(key);
        if (values.length > 0) variable.urlSync?.updateFromUrl({ [key]: values.length > 1 ? values : values[0] });
      }
      await lastValueFrom(variable.validateAndUpdate());
    }
    return dashboard;
  }

  /** The series that pass the matchers of the query's first selector, among those that use a variable. */
  select(query: string): Series[] {
    const selector = /\{(.*?)\}(?!")/.exec(query)?.[1] ?? "";
    const matchers = [...selector.matchAll(/(\w+)(=~?)"([^"]*\$[^"]*)"/g)];
    return this.stored.filter((series) =>
      matchers.every(([, label = "", operator, text]) => {
        const wanted = JSON.parse(`"${sceneGraph.interpolate(this.scene, text, {}, forPrometheus)}"`) as string;
        const value = series[label] ?? "";
        return operator === "=" ? value === wanted : new RegExp(`^(?:${wanted})$`).test(value);
      }),
    );
  }

  /** The answer to a variable's `label_values(...)` or `query_result(group by (...) ...)`. */
  private options(query: string): { text: string }[] {
    const grouped = /^query_result\(group by \((\w+)\)/.exec(query)?.[1];
    const label = grouped ?? /(\w+)\)$/.exec(query)?.[1] ?? "";
    const values = new Set(this.select(query).flatMap((series) => series[label] ?? []));
    return [...values].map((value) => ({ text: grouped ? `{${label}="${value}"} 1 0` : value }));
  }

  /** Where a link leads. `row` is the table row that was clicked, by the titles of its columns. */
  resolve(url: string, row: Record<string, string> = {}): string {
    const fields = Object.entries(row).map(([name, value]) => ({ name, values: [value] }));
    const frame: DataFrame = createDataFrame({ fields });
    const [field] = frame.fields;
    const clicked: ScopedVars = field ? { __dataContext: { value: { data: [frame], frame, field, rowIndex: 0 } } } : {};
    return sceneGraph.interpolate(this.scene, url, clicked);
  }
}

export function urlOf(name: string, variables: Record<string, string[]>): string {
  const parameters = Object.entries(variables).map(([variable, values]) => [`var-${variable}`, values]);
  return urlUtil.renderUrl(`/d/daemonset-exporter-${name}`, Object.fromEntries(parameters));
}
