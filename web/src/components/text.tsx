// Small components: headings, times, links, tabs and the search field.
import type { ReactNode } from "react";
import { Link } from "wouter";
import { paths } from "../api/client.js";
import type { RunName } from "../api/types.js";
import { exactTime, fromNow, localTime, number, partitionLabel, sentence } from "../format.js";
import { useNow } from "../hooks.js";

interface HeadingProps {
  readonly title: string;
  readonly above?: readonly (readonly [href: string, label: string])[];
  readonly beside?: ReactNode;
  readonly below?: ReactNode;
  /** The heading's buttons. */
  readonly children?: ReactNode;
}

export function Heading({ title, above = [], beside, below, children }: HeadingProps) {
  return (
    <div className="heading">
      <title>{[title, ...above.slice(1).map(([, label]) => label), "freshet"].join(" · ")}</title>
      <div>
        <div className="title">
          {above.map(([href, label]) => (
            <Link key={href} href={href} className="crumb">
              {label}
            </Link>
          ))}
          <h1>{title}</h1>
          {beside}
        </div>
        {below && <div className="facts">{below}</div>}
      </div>
      <div className="actions">{children}</div>
    </div>
  );
}

export function Section({
  title,
  aside,
  children,
}: {
  readonly title: string;
  readonly aside?: ReactNode;
  readonly children: ReactNode;
}) {
  return (
    <section aria-label={title}>
      <div className="section-head">
        <h2>{title}</h2>
        {aside}
      </div>
      {children}
    </section>
  );
}

export function Time({ at }: { readonly at: string }) {
  return (
    <time dateTime={at} title={exactTime(at)}>
      {localTime(at)}
    </time>
  );
}

export function Ago({ at }: { readonly at: string }) {
  return (
    <time dateTime={at} title={exactTime(at)}>
      {fromNow(at, useNow(15_000))}
    </time>
  );
}

export function RunLink({ run, node }: { readonly run: RunName; readonly node?: string }) {
  const words = [run.graph, run.partition === "none" ? [] : partitionLabel(run.partition), node ?? []].flat();
  return <Link href={node === undefined ? paths.run(run) : paths.node(run, node)}>{words.join(" / ")}</Link>;
}

/** A comma-separated list of links. */
export function Links({ names, hrefOf }: { readonly names: readonly string[]; hrefOf(name: string): string }) {
  return names.flatMap((name, at) => [
    at > 0 && ", ",
    <Link key={name} href={hrefOf(name)}>
      {name}
    </Link>,
  ]);
}

export function Names({ names, most = 40 }: { readonly names: readonly string[]; readonly most?: number }) {
  return (
    <ul className="names">
      {names.slice(0, most).map((name) => (
        <li key={name}>{name}</li>
      ))}
      {names.length > most && <li className="rest">and {number(names.length - most)} more</li>}
    </ul>
  );
}

interface TabsProps<Tab> {
  readonly label: string;
  readonly tabs: readonly Tab[];
  readonly chosen: Tab;
  readonly choose: (tab: Tab) => void;
}

export function Tabs<Tab extends string>({ label, tabs, chosen, choose }: TabsProps<Tab>) {
  return (
    <fieldset className="tabs" aria-label={label}>
      {tabs.map((tab) => (
        <button key={tab} type="button" aria-pressed={tab === chosen} onClick={() => choose(tab)}>
          {sentence(tab)}
        </button>
      ))}
    </fieldset>
  );
}

export function Search({
  label,
  value,
  change,
  step,
}: {
  readonly label: string;
  readonly value: string;
  readonly change: (value: string) => void;
  /** Called with 1 on Enter, and with -1 on Shift+Enter. */
  readonly step?: (by: 1 | -1) => void;
}) {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      maxLength={200}
      onChange={({ target }) => change(target.value)}
      onKeyDown={({ key, shiftKey, nativeEvent }) =>
        key === "Enter" && !nativeEvent.isComposing && step?.(shiftKey ? -1 : 1)
      }
    />
  );
}
