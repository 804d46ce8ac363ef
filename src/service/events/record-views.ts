import type { Records } from '../../domain/change.ts';
import type { PublicKind } from '../visibility.ts';

/** Lists every field of a record, so that a new field does not compile until it is classified. */
function selectPublic<Kind extends PublicKind>(isPublic: Record<keyof Records[Kind], boolean>): readonly string[] {
  return Object.entries(isPublic).flatMap(([field, isShown]) => (isShown ? field : []));
}

const NAME_FIELDS = selectPublic<'trait'>({ name: true, updatedAt: true });

/** The fields that the history shows. Secrets, internal state and counters of other projects' work are false. */
const PUBLIC_FIELDS: Record<PublicKind, readonly string[]> = {
  resourceClass: NAME_FIELDS,
  trait: NAME_FIELDS,
  aggregate: selectPublic<'aggregate'>({ id: true, name: true, zone: true, metadata: true }),
  provider: selectPublic<'provider'>({
    id: true,
    name: true,
    parentId: true,
    generation: true,
    inventories: true,
    traits: true,
    aggregates: true,
    capabilities: true,
    cordonReason: true,
    createdAt: true,
    updatedAt: true,
    serial: false,
  }),
  consumer: selectPublic<'consumer'>({
    id: true,
    projectId: true,
    userId: true,
    type: true,
    generation: true,
    allocations: true,
    serverGroup: true,
    queue: true,
    expiresAt: true,
    createdAt: true,
    updatedAt: true,
    request: true,
    hints: true,
    labels: true,
    movable: true,
    preemptible: true,
    move: true,
    runDeadline: true,
    eviction: true,
    anchorIds: false,
    grant: false,
    migratingInstanceId: false,
  }),
  policy: selectPublic<'policy'>({
    name: true,
    version: true,
    scope: true,
    priority: true,
    filters: true,
    weighers: true,
    strategy: true,
    allowedProjects: true,
    updatedBy: true,
    updatedAt: true,
  }),
  serverGroup: selectPublic<'serverGroup'>({
    projectId: true,
    name: true,
    policy: true,
    domain: true,
    maxPerDomain: true,
  }),
  quota: selectPublic<'quota'>({ projectId: true, maximum: true }),
  queue: selectPublic<'queue'>({
    name: true,
    projectId: true,
    weight: true,
    minimum: true,
    maximum: true,
    parent: true,
    maxTenantPriority: true,
    gracePeriodSeconds: true,
    minRunSeconds: true,
    lastTurn: false,
    waitingSince: false,
  }),
  queueItem: selectPublic<'queueItem'>({
    id: true,
    queue: true,
    priority: true,
    gang: true,
    consumer: true,
    request: true,
    hints: true,
    ttlSeconds: true,
    maxRunSeconds: true,
    startAt: true,
    sharedPriority: true,
    orderKey: false,
    setAside: false,
    expiresAt: true,
    createdAt: true,
    serial: false,
  }),
  token: selectPublic<'token'>({
    id: true,
    name: true,
    role: true,
    projectId: true,
    expiresAt: true,
    createdAt: true,
    hash: false,
  }),
};

/** Returns the public fields of `record`. */
export function toRecordView(kind: PublicKind, record: Records[PublicKind] | null): object | null {
  return record && Object.fromEntries(PUBLIC_FIELDS[kind].map((field) => [field, Reflect.get(record, field)]));
}
