import { globSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { FileError, type TextFile } from '../files/text.ts';

const MAX_INCLUDE_DEPTH = 16;
const PARAMETER = /\s*([a-z][\w.]*)\s*[+*/-]?=\s*?(?:"([^"]*)"|([^\s"]*))(?=\s|$)/giy;
const RECORD_START = /^(NodeName|NodeSet|DownNodes|PartitionName|SwitchName|BlockName)\s*=/i;

/** Keys are case-insensitive, so maps of parameters are keyed in lower case. */
export interface SlurmParameter {
  /** As written. */
  readonly key: string;
  readonly value: string;
  createError(message: string): FileError;
}

/** A line that defines nodes, a partition or a switch. */
export interface SlurmLine {
  /** The first parameter, such as NodeName. */
  readonly subject: SlurmParameter;
  readonly parameters: ReadonlyMap<string, SlurmParameter>;
}

/** Parses slurm.conf or topology.conf, with the files that it includes. Cluster-wide settings are skipped. */
export async function parseSlurmFile(
  file: TextFile,
  readFile: (path: string) => Promise<TextFile>,
  context = { directory: dirname(file.path), clusterName: '', depth: 0 },
): Promise<SlurmLine[]> {
  const lines: SlurmLine[][] = [];
  for (const { text, lineNumber } of splitLogicalLines(file.text)) {
    const createError = (key: string | null, message: string): FileError =>
      new FileError(file.path, lineNumber, key, message);
    const pattern = /^include\s+(.+)/i.exec(text)?.[1]?.replaceAll('%c', context.clusterName);
    if (pattern) {
      if (context.depth === MAX_INCLUDE_DEPTH)
        throw createError('Include', `is nested more than ${MAX_INCLUDE_DEPTH} deep`);
      const paths = globSync(resolve(context.directory, pattern)).sort();
      if (paths.length === 0) throw createError('Include', `${pattern}: no such file`);
      for (const path of paths) {
        lines.push(await parseSlurmFile(await readFile(path), readFile, { ...context, depth: context.depth + 1 }));
      }
    } else if (RECORD_START.test(text)) lines.push([parseLine(text, createError)]);
    else if (!/^[a-z]\w*\s*=/i.test(text) || /\s(NodeName|PartitionName)=/i.test(text)) {
      throw createError(null, `expected KEY=VALUE, with NodeName or PartitionName first, not "${text.slice(0, 60)}"`);
    } else context.clusterName = /^ClusterName\s*=\s*(\S+)/i.exec(text)?.[1]?.toLowerCase() ?? context.clusterName;
  }
  return lines.flat();
}

/** Removes comments and empty lines, and joins a line that ends in a backslash to the next. */
function* splitLogicalLines(text: string): Generator<{ text: string; lineNumber: number }> {
  let parts: string[] = [];
  for (const [index, line] of [...text.split('\n'), ''].entries()) {
    const content = line
      .replace(/(?<!\\)#.*/, '')
      .replaceAll('\\#', '#')
      .trimEnd();
    parts.push(content.replace(/\\$/, ''));
    if (content.endsWith('\\')) continue;
    const joined = parts.join('').trim();
    if (joined) yield { text: joined, lineNumber: index + 2 - parts.length };
    parts = [];
  }
}

function parseLine(text: string, createError: (key: string | null, message: string) => FileError): SlurmLine {
  const matches = [...text.matchAll(PARAMETER)];
  const rest = text.slice(matches.reduce((length, [match]) => length + match.length, 0)).trim();
  const [subject, ...parameters] = matches.map(([, key = '', quoted, unquoted = '']): SlurmParameter => {
    return { key, value: quoted ?? unquoted, createError: (message) => createError(key, message) };
  });
  if (rest || !subject) throw createError(null, `expected KEY=VALUE, not "${rest.slice(0, 60)}"`);
  return { subject, parameters: new Map(parameters.map((parameter) => [parameter.key.toLowerCase(), parameter])) };
}
