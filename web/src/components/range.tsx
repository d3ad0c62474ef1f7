interface Ends {
  readonly from: string;
  readonly to: string;
}

/** The input fields for the first and last partition of a range. */
export function RangeFields({ typed, change }: { readonly typed: Ends; readonly change: (typed: Ends) => void }) {
  return (
    <div className="fields">
      {(["from", "to"] as const).map((end) => (
        <label key={end} className="field">
          {end === "from" ? "From" : "To"}
          <input value={typed[end]} onChange={({ target }) => change({ ...typed, [end]: target.value })} />
        </label>
      ))}
    </div>
  );
}
