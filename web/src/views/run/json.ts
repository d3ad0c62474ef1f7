/** Indents JSON. It works on the text, since parsing would round large numbers. */
export function indented(json: string): string {
  let depth = 0;
  const lineEnd = (change: number): string => {
    depth += change;
    return `\n${"  ".repeat(depth)}`;
  };
  return json.replace(/"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\],:]/g, (token) => {
    if (token === "{" || token === "[") return token + lineEnd(1);
    if (token === "}" || token === "]") return lineEnd(-1) + token;
    return token === "," ? token + lineEnd(0) : token === ":" ? ": " : token;
  });
}
