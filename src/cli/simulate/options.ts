import type { FileOptions } from '../files/options.ts';

export interface SimulateOptions extends FileOptions {
  readonly strategy?: string[];
  readonly plugin?: string[];
  readonly window?: number;
  readonly timeLimitMs: number;
  readonly seed: number;
  readonly placements?: string;
  readonly json?: boolean;
}
