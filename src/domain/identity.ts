export const ROLES = ['admin', 'service', 'member', 'reader'] as const;
export type Role = (typeof ROLES)[number];

export interface TokenRecord {
  readonly id: string;
  readonly name: string;
  /** SHA-256 of the secret, which is never stored. */
  readonly hash: string;
  readonly role: Role;
  readonly projectId: string | null;
  readonly expiresAt: number | null;
  readonly createdAt: number;
}

/** On whose behalf a command runs. */
export interface Actor {
  /** For the history. */
  readonly name: string;
  /** The only project that it may read or write. Null means all projects. */
  readonly projectScope: string | null;
}

/** Berth itself, when it grants queue items or expires holds. */
export const SYSTEM_ACTOR: Actor = { name: 'berth', projectScope: null };

/** A project-scoped actor cannot access a record whose `projectId` is null. */
export function canAccessProject(actor: Actor, projectId: string | null): boolean {
  return actor.projectScope === null || actor.projectScope === projectId;
}
