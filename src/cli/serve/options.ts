import type { DatabaseFlags } from '../database-options.ts';
import type { AuthFlags } from './auth-options.ts';

export type ServeOptions = ServeFlags & AuthFlags;

interface ServeFlags extends DatabaseFlags {
  readonly port: number;
  readonly host: string;
  readonly plugin?: string[];
  readonly adminTokenFile?: string;
  readonly accessRules?: string;
  readonly corsOrigin?: string[];
  readonly placementPath: string;
  readonly randomizeCandidates?: boolean;
  readonly logLevel: string;
  readonly demo?: boolean;
}
