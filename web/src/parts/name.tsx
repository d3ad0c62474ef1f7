const endCharacters = 10;

/** A name that has no room loses its middle, since names tend to differ at their ends. What holds it gives the label. */
export function Name({ text }: { readonly text: string }) {
  const characters = [...text];
  if (characters.length <= endCharacters) return text;
  return (
    <span className="name">
      <span>{characters.slice(0, -endCharacters).join("")}</span>
      <span>{characters.slice(-endCharacters).join("")}</span>
    </span>
  );
}
