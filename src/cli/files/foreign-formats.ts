import { FileError, getLineNumber, type TextFile } from './text.ts';

const SIGNATURES: readonly (readonly [RegExp, string])[] = [
  [/^\s*<[?!a-z][\s\S]*<topology\b/i, 'an hwloc XML topology. "berth convert hwloc FILE" reads it'],
  [/^\s*<[?!a-z]/i, 'XML, not a fleet file. "berth convert hwloc FILE" reads the XML that lstopo writes'],
  [
    /^[ \t]*(NodeName|ClusterName|SlurmctldHost|PartitionName|SwitchName)=/im,
    'a Slurm configuration, such as slurm.conf. "berth convert slurm FILE" reads it',
  ],
  [
    /^(apiVersion|\s*\{\s*("kind":\s*"\w+",\s*)?"apiVersion"):/,
    'Kubernetes output. "berth convert kubernetes FILE" reads a list of nodes',
  ],
];

/** Throws if `file` is in a format that another command reads, or that YAML would misparse. */
export function rejectForeignFormat({ path, text }: TextFile): void {
  const description = SIGNATURES.find(([pattern]) => pattern.test(text))?.[1];
  if (description) throw new FileError(path, null, null, `seems to be ${description}`);
  if (!/^\s*([{[]|\/[/*])/.test(text)) return;
  // To a YAML parser, a JSON comment is part of the next key or list item.
  const tokens = text.matchAll(/"[^"\\\n]*(?:\\.[^"\\\n]*)*"|#.*|(?<!:)\/[/*]/g);
  const comment = tokens.find(([token]) => token.startsWith('/'));
  if (!comment) return;
  const message = 'seems to be JSON with comments. "berth apply" reads it once they are removed, or begin with #';
  throw new FileError(path, getLineNumber(text, comment.index), null, message);
}
