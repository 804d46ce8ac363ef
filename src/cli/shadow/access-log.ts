import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { FileError } from '../files/text.ts';

export interface LoggedQuery {
  readonly line: number;
  readonly queryString: string;
  /** Only Placement's own log records it. */
  readonly minorVersion: number | undefined;
}

const REQUEST = /\bGET \S*?\/allocation_candidates\/?\?([!#-~]+)/;

/** Returns the distinct candidate queries in a log of Placement, Apache, nginx, gunicorn or uWSGI. */
export async function readAccessLog(path: string): Promise<LoggedQuery[]> {
  const queries = new Map<string, LoggedQuery>();
  let line = 0;
  try {
    const input = path === '-' ? process.stdin : createReadStream(path);
    for await (const text of createInterface({ input, crlfDelay: Infinity })) {
      line++;
      const queryString = REQUEST.exec(text)?.[1];
      const version = /\bmicroversion: 1\.(\d+)/.exec(text)?.[1];
      const minorVersion = version === undefined ? undefined : Number(version);
      if (queryString) queries.getOrInsert(`${version} ${queryString}`, { line, queryString, minorVersion });
    }
  } catch (error) {
    throw new FileError(path, null, null, (error as Error).message);
  }
  if (queries.size > 0) return [...queries.values()];
  const message = 'has no line with "GET /allocation_candidates?". Is it an uncompressed access log?';
  throw new FileError(path, null, null, message);
}
