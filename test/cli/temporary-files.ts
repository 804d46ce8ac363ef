import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';

/** Returns a function that writes a file to a temporary directory, and returns its path. */
export function useTemporaryFiles() {
  const directory = mkdtempSync(join(tmpdir(), 'berth-cli-'));
  afterAll(() => rmSync(directory, { recursive: true }));
  return (name: string, content: string | Uint8Array) => {
    writeFileSync(join(directory, name), content);
    return join(directory, name);
  };
}
