import type { RecordKind, Records } from '../domain/change.ts';
import type { Eviction } from '../domain/consumer.ts';
import { canAccessProject } from '../domain/identity.ts';
import type { Fleet, TableKind } from '../fleet/fleet.ts';
import type { Action } from './access.ts';
import type { Principal } from './principal.ts';

/** The kinds that callers can read. A provider's stamp and a policy's revision duplicate another record. */
export type PublicKind = Exclude<RecordKind, 'stamp' | 'policyRevision'>;

interface VisibilityRule<Kind extends RecordKind> {
  /** The action that reading such a record, or its history, requires. */
  readonly action: Action;
  /** If this is absent or returns null, the record belongs to no project. */
  getProjectId?(record: Records[Kind]): string | null;
  /** Whether tenants can read the current state of a record that belongs to no project. They never see its history. */
  readonly isSharedByDefault?: true;
}

function getProjectId({ projectId }: { projectId: string | null }): string | null {
  return projectId;
}

export const VISIBILITY_RULES: { readonly [Kind in PublicKind]: VisibilityRule<Kind> } = {
  resourceClass: { action: 'providers:read' },
  trait: { action: 'providers:read' },
  aggregate: { action: 'providers:read' },
  provider: { action: 'providers:read' },
  consumer: { action: 'consumers:read', getProjectId },
  policy: { action: 'policies:read' },
  serverGroup: { action: 'serverGroups:read', getProjectId },
  quota: { action: 'quotas:read', getProjectId },
  queue: { action: 'queues:read', getProjectId, isSharedByDefault: true },
  queueItem: { action: 'queues:read', getProjectId: ({ consumer }) => consumer.projectId },
  token: { action: 'tokens:manage', getProjectId },
};

/** Returns the project that owns `record`, or null if none does. */
export function getOwnerProject(kind: RecordKind, record: Records[RecordKind] | null): string | null {
  const rule = (VISIBILITY_RULES as Partial<Record<RecordKind, VisibilityRule<RecordKind>>>)[kind];
  return record && (rule?.getProjectId?.(record) ?? null);
}

function createVisibilityFilter(principal: Principal, kind: PublicKind): (record: Records[RecordKind]) => boolean {
  const { action, getProjectId, isSharedByDefault } = VISIBILITY_RULES[kind];
  const actor = principal.authorize(action);
  if (!getProjectId) return () => true;
  return (record) => {
    const projectId = getOwnerProject(kind, record);
    return (projectId === null && isSharedByDefault) || canAccessProject(actor, projectId);
  };
}

/** Returns the record with `key`, or undefined if it does not exist or belongs to a project that is not visible. */
export function findVisible<Kind extends PublicKind & TableKind>(
  principal: Principal,
  fleet: Fleet,
  kind: Kind,
  key: string,
): Records[Kind] | undefined {
  const isVisible = createVisibilityFilter(principal, kind);
  const record = fleet.getTable(kind).get(key);
  return record && isVisible(record) ? record : undefined;
}

export function listVisible<Kind extends PublicKind & TableKind>(
  principal: Principal,
  fleet: Fleet,
  kind: Kind,
): IteratorObject<Records[Kind]> {
  return fleet.getTable(kind).values().filter(createVisibilityFilter(principal, kind));
}

/** Returns the Prisma `where` that keeps a database read to the rows that `principal` can see. */
export function buildVisibilityWhere(principal: Principal, kind: 'consumer' | 'token'): { projectId?: string } {
  const { projectScope } = principal.authorize(VISIBILITY_RULES[kind].action);
  return projectScope === null ? {} : { projectId: projectScope };
}

/** Removes from `eviction` the id of a pre-emptor whose project `principal` cannot see. */
export function redactEviction(principal: Principal, eviction: Eviction | null): Eviction | null {
  return eviction?.isCrossProject && !principal.hasFleetScope('queues:read')
    ? { ...eviction, preemptorId: '' }
    : eviction;
}
