import { createReadStream } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding.js';
import type { FieldPath } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';

/** An error in an input file, in the format that editors link to: `hosts.csv:7: VCPU: must be at least 1`. */
export class FileError extends Error {
  override readonly name = 'FileError';

  constructor(path: string, line: number | null, field: string | null, message: string) {
    super([line === null ? path : `${path}:${line}`, field, message].filter(Boolean).join(': '));
  }
}

/** Creates an error at a source location that the function holds. */
export type ErrorFactory = (message: string) => Error;

/** Creates an error at the source location of `field`. */
export type FieldErrorFactory = (field: FieldPath, message: string) => FileError;

export interface TextFile {
  readonly path: string;
  readonly text: string;
}

/** Reads a file, or standard input for "-". Line endings are normalised to "\n", and Unicode to NFC. */
export async function readText(
  path: string,
  encoding = 'utf-8',
  maxBytes: number = LIMITS.fleetFileBytes,
): Promise<TextFile> {
  const bytes = await readBytes(path, maxBytes).catch((error: NodeJS.ErrnoException) => {
    throw new FileError(path, null, null, error.code === 'ENOENT' ? 'no such file' : error.message);
  });
  const text = legacyHookDecode(bytes, encoding).replace(/\r\n?/g, '\n').normalize();
  const invalidOffset = text.search(/[\0\uFFFD]/);
  if (invalidOffset < 0) return { path, text };
  const message = `is not ${encoding} text. Save it as UTF-8, or name its encoding, as in --encoding windows-1252`;
  throw new FileError(path, getLineNumber(text, invalidOffset), null, message);
}

async function readBytes(path: string, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let byteCount = 0;
  for await (const chunk of path === '-' ? process.stdin : createReadStream(path)) {
    byteCount += chunk.length;
    if (byteCount > maxBytes) throw new Error(`is larger than the limit of ${maxBytes} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function getLineNumber(text: string, offset: number): number {
  return text.slice(0, offset).split('\n').length;
}
