// The form for a graph's variables. Each field accepts the type of its current value: text, number, boolean or JSON.
import { type ReactNode, useId, useRef, useState } from "react";
import type { Change } from "../api/change.js";
import type { Api } from "../api/types.js";
import { number, partitionLabel } from "../format.js";
import { useDebounced } from "../hooks.js";

export type Vars = Readonly<Record<string, unknown>>;

type WithVars = { readonly vars?: Vars; readonly var_groups?: Api["BackfillPlan"]["var_groups"] };

export interface VarsForm {
  /** Renders the fields. An unedited field shows the value that the runs get, according to the preview. */
  fields(change: Change<WithVars>): ReactNode;
  /** The edited variables. The others keep their defaults, or the values that each run was given. */
  readonly vars: Vars | undefined;
  /** All fields are valid and typing has stopped, so `vars` matches the form. */
  readonly isReady: boolean;
}

const kindOf = (value: unknown): string => (Array.isArray(value) ? "array" : value === null ? "null" : typeof value);
const textOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

const hints: Readonly<Record<string, string>> = {
  number: "Enter a number.",
  array: 'Enter a JSON array, such as ["a", "b"].',
  object: 'Enter a JSON object, such as {"a": 1}.',
};

/** Parses text as a value of the same type as `like`. Returns undefined if it is not one. */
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

/** Returns a variable's text if all runs get the same value, or else undefined. */
function sharedText(name: string, fallback: unknown, effect: WithVars | undefined): string | undefined {
  const all = effect?.var_groups?.map(({ vars }) => vars) ?? [effect?.vars];
  const texts = new Set(all.map((vars) => textOf(vars?.[name] ?? fallback)));
  return texts.size > 1 ? undefined : ([...texts][0] ?? textOf(fallback));
}

interface FieldProps {
  readonly name: string;
  readonly value: unknown;
  /** Undefined if the runs have different values, which they keep. */
  readonly text: string | undefined;
  readonly change: (text: string) => void;
}

function Field({ name, value, text, change }: FieldProps) {
  const id = useId();
  const isWrong = text !== undefined && parse(text, value) === undefined;
  const typed = {
    id,
    value: text ?? "",
    spellCheck: false,
    "aria-invalid": isWrong,
    onChange: ({ target }: { target: { value: string } }) => change(target.value),
  };
  // An `<input>` would drop line breaks.
  const isLong = typeof value === "object" || (typeof value === "string" && `${value}${text}`.includes("\n"));
  const placeholder = text === undefined ? "Differs by run" : undefined;
  return (
    <div className={isLong ? "field long" : "field"}>
      <label htmlFor={id}>{name}</label>
      {typeof value === "boolean" ? (
        <select {...typed}>
          {placeholder && <option value="">{placeholder}</option>}
          <option>true</option>
          <option>false</option>
        </select>
      ) : isLong ? (
        <textarea rows={2} placeholder={placeholder} {...typed} />
      ) : (
        <input autoComplete="off" autoCapitalize="off" placeholder={placeholder} {...typed} />
      )}
      {isWrong && <small role="alert">{hints[kindOf(value)]}</small>}
    </div>
  );
}

export function useVarsForm(values: Vars = {}): VarsForm {
  const [typed, setTyped] = useState<ReadonlyMap<string, string>>(new Map());
  const debounced = useDebounced(typed, 300);
  const entries = Object.entries(values);
  const edited = entries.flatMap(([name, value]) => {
    const text = debounced.get(name);
    return text === undefined ? [] : [[name, parse(text, value)] as const];
  });
  const valid = edited.filter(([, value]) => value !== undefined);
  // The fields wait for the first preview. Until then they could only show defaults, which a run may not get.
  const isKnown = useRef(false);
  const fields: VarsForm["fields"] = ({ lastEffect, error }) => {
    isKnown.current ||= Boolean(lastEffect ?? error);
    return (
      entries.length > 0 &&
      isKnown.current && (
        <fieldset className="group">
          <legend>
            Variables <small>Only the ones that you edit are overridden</small>
          </legend>
          <div className="fields">
            {entries.map(([name, value]) => (
              <Field
                key={name}
                name={name}
                value={value}
                text={typed.get(name) ?? sharedText(name, value, lastEffect)}
                change={(text) => setTyped(new Map(typed).set(name, text))}
              />
            ))}
          </div>
        </fieldset>
      )
    );
  };
  return {
    fields,
    vars: valid.length > 0 ? Object.fromEntries(valid) : undefined,
    isReady: debounced === typed && valid.length === edited.length,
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
            {given.includes(name) && <small>overridden</small>}
          </li>
        ))}
      </ul>
    )
  );
}

const groupsShown = 5;

export function VarGroups({ groups }: { readonly groups: Api["BackfillPlan"]["var_groups"] }) {
  return (
    groups.length > 0 && (
      <div className="terms">
        <h3>{groups.length === 1 ? "With these values" : "The values differ between the runs"}</h3>
        {groups.slice(0, groupsShown).map(({ vars, total, partitions }) => (
          <div key={partitions[0]}>
            {groups.length > 1 && (
              <small>
                {partitions.slice(0, 3).map(partitionLabel).join(", ")}
                {total > 3 && ` and ${number(total - 3)} more`}
              </small>
            )}
            <VarValues vars={vars} />
          </div>
        ))}
        {groups.length > groupsShown && <small>and {number(groups.length - groupsShown)} more sets of values</small>}
      </div>
    )
  );
}
