const endCharacters = 10;

/** Shortens a name in the middle, since names tend to differ at the end. The parent supplies the accessible label. */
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
