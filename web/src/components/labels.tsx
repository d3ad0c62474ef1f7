// Shows owners and tags, and filters lists by them.
import { Link } from "wouter";
import { useApi, withQuery } from "../api/client.js";
import type { Api } from "../api/types.js";
import { useParam } from "../hooks.js";

interface Props {
  readonly of: Pick<Api["NodeOutline"], "owner" | "tags">;
  /** The list that a click on a label filters. */
  readonly list: "/" | "/assets";
}

export function Labels({ of: { owner, tags = [] }, list }: Props) {
  return (
    (owner || tags.length > 0) && (
      <div className="labels">
        {owner && <Link href={withQuery(list, { owner })}>Owner {owner}</Link>}
        {tags.map((tag) => (
          <Link key={tag} href={withQuery(list, { tag })} className="tag">
            {tag}
          </Link>
        ))}
      </div>
    )
  );
}

export const useLabelFilter = (): Record<"owner" | "tag", string> => ({
  owner: useParam("owner")[0],
  tag: useParam("tag")[0],
});

function Choice({ name, known = [] }: { readonly name: "owner" | "tag"; readonly known?: readonly string[] }) {
  const [chosen, choose] = useParam(name);
  // The URL may name an unused label, which must be shown so that the user can clear it.
  const options = chosen === "" || known.includes(chosen) ? known : [chosen, ...known];
  return (
    options.length > 0 && (
      <select aria-label={`Filter by ${name}`} value={chosen} onChange={({ target }) => choose(target.value)}>
        <option value="">Any {name}</option>
        {options.map((option) => (
          <option key={option} value={option}>
            {option}
          </option>
        ))}
      </select>
    )
  );
}

export function LabelFilter() {
  const { data } = useApi<"Labels">("/labels");
  return (
    <>
      <Choice name="owner" known={data?.owners} />
      <Choice name="tag" known={data?.tags} />
    </>
  );
}
