import { DomainError, type FieldPath } from '../domain/errors.ts';
import { NAME_KIND_LABELS, type NameKind } from '../domain/names.ts';
import type { ResourceLimit } from '../domain/resources.ts';
import { formatServerGroupKey, type ServerGroupRecord } from '../domain/server-group.ts';
import type { SetFilter } from '../domain/set-filter.ts';
import type { Fleet } from './fleet.ts';
import type { Host, Provider } from './provider.ts';

export function requireProvider(fleet: Fleet, providerId: string, field: FieldPath): Provider {
  const provider = fleet.trees.get(providerId);
  if (provider) return provider;
  throw new DomainError('NOT_FOUND', `No provider has the id ${providerId}`, {
    field,
    reason: { is: 'unknownProvider', providerId },
  });
}

/** The host of the provider that has this id or name. */
export function findHost({ trees }: Fleet, idOrName: string): Host | undefined {
  return (trees.get(idOrName.toLowerCase()) ?? trees.findByName(idOrName)[0])?.host;
}

export function requireHost(fleet: Fleet, idOrName: string, field: readonly string[]): Host {
  const host = findHost(fleet, idOrName);
  if (host) return host;
  throw new DomainError('NOT_FOUND', `No provider has the id or name "${idOrName}"`, { field });
}

export function requireNames(fleet: Fleet, kind: NameKind, candidateNames: readonly string[], field: FieldPath): void {
  const names = candidateNames.filter((name) => !fleet.hasName(kind, name));
  if (names.length === 0) return;
  throw new DomainError('INVALID', `Unknown ${NAME_KIND_LABELS[kind]}: ${names.join(', ')}`, {
    field,
    reason: { is: kind === 'trait' ? 'unknownTrait' : 'unknownClass', names },
  });
}

export function requireClasses(
  fleet: Fleet,
  resources: readonly { readonly resourceClass: string }[],
  field: FieldPath,
): void {
  const names = resources.map((resource) => resource.resourceClass);
  requireNames(fleet, 'resourceClass', names, field);
}

export function requireLimitNames(fleet: Fleet, { resources, traitResources }: ResourceLimit, field: FieldPath): void {
  requireClasses(fleet, resources, [...field, 'resources']);
  requireClasses(fleet, traitResources ?? [], [...field, 'traitResources']);
  requireNames(fleet, 'trait', traitResources?.map(({ trait }) => trait) ?? [], [...field, 'traitResources']);
}

export function requireTraits(fleet: Fleet, { anyOf, forbidden }: SetFilter, field: FieldPath): void {
  requireNames(fleet, 'trait', [...anyOf.flat(), ...forbidden], field);
}

export function requireServerGroup(fleet: Fleet, projectId: string, name: string, field: FieldPath): ServerGroupRecord {
  const group = fleet.getTable('serverGroup').get(formatServerGroupKey(projectId, name));
  if (group) return group;
  throw new DomainError('NOT_FOUND', `Project "${projectId}" has no server group "${name}"`, { field });
}
