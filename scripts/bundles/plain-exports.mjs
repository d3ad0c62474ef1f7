const getter =
  /^Object\.defineProperty\(exports, "([\w$]+)", \{\s+enumerable: true,\s+get: function ?\(\) \{\s+return ([\w$]+);\s+\}\s+\}\);$/gm;
const constant = /^(?:const|function|async function)\*? ([\w$]+)/gm;

/**
 * Makes a CommonJS chunk export its constants and functions as plain properties. rolldown writes a getter for each, in
 * case it changes, and those are a tenth of the code that a command loads.
 */
export const plainExports = {
  name: "plain-exports",
  renderChunk(code) {
    const constants = new Set(Array.from(code.matchAll(constant), ([, name]) => name));
    return code.replace(getter, (whole, name, local) => (constants.has(local) ? `exports.${name} = ${local};` : whole));
  },
};
