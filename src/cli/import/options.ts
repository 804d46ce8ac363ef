import type { PlacementOptions } from './placement-client.ts';

export interface SourceOptions extends PlacementOptions {
  readonly concurrency: number;
  readonly berthUrl: string;
  readonly berthToken?: string;
  readonly json?: boolean;
}

export interface ImportOptions extends SourceOptions {
  readonly update?: boolean;
  readonly overwrite?: boolean;
}

export interface DiffOptions extends SourceOptions {
  readonly accessLog?: string;
  readonly placementPath: string;
}
