import { Readable } from 'node:stream';
import { vi } from 'vitest';
import { runProgram } from '../../src/cli/program.ts';

export interface CliResult {
  code: number;
  stdout: string;
  stderr: string;
}

export interface CliOptions {
  env?: Record<string, string>;
  stdin?: string;
}

/** Runs `berth` in this process, with its own environment and standard streams. Calls must not overlap. */
export async function runCli(args: string[], { env = {}, stdin = '' }: CliOptions = {}): Promise<CliResult> {
  const output = { stdout: '', stderr: '' };
  const captureStream = (name: keyof typeof output) =>
    vi.spyOn(process[name], 'write').mockImplementation((text: any, callback: any) => {
      output[name] += text;
      if (typeof callback === 'function') callback();
      return true;
    });
  using _stdout = captureStream('stdout');
  using _stderr = captureStream('stderr');
  using _stdin = vi.spyOn(process, 'stdin', 'get').mockReturnValue(Readable.from([Buffer.from(stdin)]) as any);
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  try {
    await runProgram(args);
    return { code: Number(process.exitCode ?? 0), ...output };
  } finally {
    process.exitCode = undefined;
    vi.unstubAllEnvs();
  }
}

/** Returns a `runCli` that connects to `berth` as its admin, unless `env` overrides that. */
export function createCliRunner(berth: { url: string; adminToken: string }): typeof runCli {
  return (args, { env, stdin } = {}) =>
    runCli(args, { env: { BERTH_URL: berth.url, BERTH_TOKEN: berth.adminToken, ...env }, stdin });
}
