// The parameters of each operator. `Text` is a template in a definition, and a string once rendered.
import type { Template } from "../templates/parse.js";

export interface Duration {
  readonly text: string;
  readonly ms: number;
}

export type Pairs<Text> = readonly (readonly [name: string, value: Text])[];

interface ProgramParams {
  readonly timeout?: Duration | undefined;
  readonly stdout?: "output" | "log" | undefined;
  /** The exit status that marks the task as skipped. */
  readonly skipOn?: number | undefined;
}

export interface ShellParams<Text = string> extends ProgramParams {
  readonly operator: "shell";
  readonly command: Text;
  /** Rendering adds the variables that carry the command's values, and whether to hide it from the process list. */
  readonly values?: Pairs<string>;
  readonly isPrivate?: boolean;
  readonly env: Pairs<Text>;
}

export interface SubprocessParams<Text = string> extends ProgramParams {
  readonly operator: "subprocess";
  readonly argv: readonly Text[];
  readonly env?: Pairs<Text> | undefined;
}

export interface HttpParams<Text = string> {
  readonly operator: "http";
  readonly url: Text;
  readonly method: string;
  readonly headers: Pairs<Text>;
  readonly body?: Text | undefined;
  readonly timeout: Duration;
}

export interface ObjectExistsParams<Text = string> {
  readonly operator: "object_exists";
  readonly url: Text;
  readonly interval: Duration;
  readonly timeout: Duration;
}

export interface StateKeyParams<Text = string> {
  readonly operator: "state_key";
  /** The State's full name, in the form `module.state`. */
  readonly state: string;
  readonly key: Text;
  readonly timeout: Duration;
}

/** The parameters of a script's function. The function itself is found in the bundle by the node's name. */
export interface FunctionParams {
  readonly operator: "function";
  readonly timeout: Duration | undefined;
  readonly isolate: boolean;
}

export type Params<Text = string> =
  | FunctionParams
  | ShellParams<Text>
  | SubprocessParams<Text>
  | HttpParams<Text>
  | ObjectExistsParams<Text>
  | StateKeyParams<Text>;

export type OperatorName = Params["operator"];

/** Returns a request's headers, or a program's own environment variables. */
export const pairsOf = <Text>(params: Params<Text>): Pairs<Text> =>
  params.operator === "http" ? params.headers : "env" in params ? (params.env ?? []) : [];

export function templatesOf(params: Params<Template>): Template[] {
  switch (params.operator) {
    case "shell":
      return [params.command, ...params.env.map(([, value]) => value)];
    case "subprocess":
      return [...params.argv, ...(params.env ?? []).map(([, value]) => value)];
    case "http":
      return [params.url, ...params.headers.map(([, value]) => value), params.body ?? []];
    case "object_exists":
      return [params.url];
    case "state_key":
      return [params.key];
    case "function":
      return [];
  }
}
