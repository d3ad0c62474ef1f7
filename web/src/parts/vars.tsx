// A form for a graph's variables. Each field takes what its present value is: text, a number, a yes or no, or JSON.
import { type ReactNode, useId, useState } from "react";
import { useSettled } from "../hooks.js";

export type Vars = Readonly<Record<string, unknown>>;

export interface VarsForm {
  readonly fields: ReactNode;
  /** Those that were edited. The others go on following their defaults, or what each run was given. */
  readonly vars: Vars | undefined;
  /** All is valid and typing has stopped, so `vars` is what the fields show. */
  readonly isReady: boolean;
}

const kindOf = (value: unknown): string => (Array.isArray(value) ? "array" : value === null ? "null" : typeof value);
const textOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

const hints: Readonly<Record<string, string>> = {
  number: "Give a number.",
  array: 'Give a JSON array, such as ["a", "b"].',
  object: 'Give a JSON object, such as {"a": 1}.',
};

/** Undefined for what is not of the same kind. */
function parse(text: string, like: unknown): unknown {
  if (typeof like === "string") return text;
  if (typeof like === "number") return text.trim() !== "" && Number.isFinite(Number(text)) ? Number(text) : undefined;
  try {
    const value: unknown = JSON.parse(text);
    return kindOf(value) === kindOf(like) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** What a run has once it is moved to a definition: the defaults, and what it was given that still fits. */
export function varsAfterMove(defaults: Vars = {}, run: { vars?: Vars; given_vars?: readonly string[] } = {}): Vars {
  const fits = (name: string): boolean => kindOf(defaults[name]) === kindOf(run.vars?.[name]);
  return {
    ...defaults,
    ...Object.fromEntries(run.given_vars?.filter(fits).map((name) => [name, run.vars?.[name]]) ?? []),
  };
}

interface FieldProps {
  readonly name: string;
  readonly value: unknown;
  readonly text: string;
  readonly change: (text: string) => void;
}

function Field({ name, value, text, change }: FieldProps) {
  const id = useId();
  const isWrong = parse(text, value) === undefined;
  const typed = {
    id,
    value: text,
    spellCheck: false,
    "aria-invalid": isWrong,
    onChange: ({ target }: { target: { value: string } }) => change(target.value),
  };
  // An input would drop the line breaks.
  const isLong = typeof value === "object" || (typeof value === "string" && value.includes("\n"));
  return (
    <div className={isLong ? "field long" : "field"}>
      <label htmlFor={id}>{name}</label>
      {typeof value === "boolean" ? (
        <select {...typed}>
          <option>true</option>
          <option>false</option>
        </select>
      ) : isLong ? (
        <textarea rows={2} {...typed} />
      ) : (
        <input autoComplete="off" autoCapitalize="off" {...typed} />
      )}
      {isWrong && <small role="alert">{hints[kindOf(value)]}</small>}
    </div>
  );
}

export function useVarsForm(values: Vars = {}): VarsForm {
  const [typed, setTyped] = useState<ReadonlyMap<string, string>>(new Map());
  const settled = useSettled(typed, 300);
  const entries = Object.entries(values);
  const edited = entries.flatMap(([name, value]) => {
    const text = settled.get(name);
    return text === undefined ? [] : [[name, parse(text, value)] as const];
  });
  const valid = edited.filter(([, value]) => value !== undefined);
  const fields = entries.length > 0 && (
    <fieldset className="group">
      <legend>
        Variables <small>Only those that you edit are given</small>
      </legend>
      <div className="fields">
        {entries.map(([name, value]) => (
          <Field
            key={name}
            name={name}
            value={value}
            text={typed.get(name) ?? textOf(value)}
            change={(text) => setTyped(new Map(typed).set(name, text))}
          />
        ))}
      </div>
    </fieldset>
  );
  return {
    fields,
    vars: valid.length > 0 ? Object.fromEntries(valid) : undefined,
    isReady: settled === typed && valid.length === edited.length,
  };
}

export function VarValues({ vars = {}, given = [] }: { readonly vars?: Vars; readonly given?: readonly string[] }) {
  const entries = Object.entries(vars);
  return (
    entries.length > 0 && (
      <ul className="vars" aria-label="Variables">
        {entries.map(([name, value]) => (
          <li key={name}>
            <code title={JSON.stringify(value)}>{`${name} = ${JSON.stringify(value)}`}</code>
            {given.includes(name) && <small>given</small>}
          </li>
        ))}
      </ul>
    )
  );
}
