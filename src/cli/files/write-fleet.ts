import { COLLECTION_STYLE, dump, SCALAR_STYLE, visit } from 'js-yaml';
import { escapeCharacter, UNPRINTABLE } from '../escape.ts';
import { printLines } from '../terminal.ts';

/** Prints a fleet file that `readFleetFile` parses back to `contents`. */
export function printFleetFile(contents: object, asJson = false): Promise<void> {
  const text = asJson ? JSON.stringify(contents, null, 2) : formatYaml(contents);
  // `readText` normalises to NFC, which escapes are exempt from.
  const preserveCodePoints = (quoted: string): string =>
    isNormalized(quoted) ? quoted : quoted.replace(/[^ -~]/g, escapeCharacter);
  return printLines([isNormalized(text) ? text : text.replace(/"(?:[^"\\\n]|\\.)*"/g, preserveCodePoints)]);
}

function isNormalized(text: string): boolean {
  return text === text.normalize();
}

function formatYaml(contents: object): string {
  const text = dump(contents, {
    noRefs: true,
    lineWidth: -1,
    quoteStyle: 'double',
    skipInvalid: true,
    transform: (documents) =>
      visit(documents, (node) => {
        if (node.kind === 'sequence' && node.items.every(({ kind }) => kind === 'scalar')) {
          node.style = COLLECTION_STYLE.FLOW;
        }
        // YAML decodes escapes only between double quotes.
        if (node.kind === 'scalar' && (node.value.search(UNPRINTABLE) >= 0 || !isNormalized(node.value))) {
          node.style = SCALAR_STYLE.DOUBLE_QUOTED;
        }
      }),
  });
  return text.slice(0, -1);
}
