import { HttpError } from './errors.ts';

/** The N of the microversion 1.N that introduced each feature. No other file has these numbers. */
const SINCE = {
  aggregates: 1,
  resourceClasses: 2,
  providersByAggregate: 3,
  providersByResources: 4,
  deleteAllInventories: 5,
  traits: 6,
  putCreatesClass: 7,
  claimOwner: 8,
  projectUsage: 9,
  candidates: 10,
  allocationsLink: 11,
  allocationsByProvider: 12,
  claimForMany: 13,
  nestedProviders: 14,
  cacheHeaders: 15,
  candidateLimit: 16,
  candidateTraits: 17,
  providersByTraits: 18,
  aggregateGenerations: 19,
  createGivesProvider: 20,
  candidatesByAggregate: 21,
  forbiddenTraits: 22,
  errorCodes: 23,
  repeatedMemberOf: 24,
  numberedGroups: 25,
  reserveAll: 26,
  summariseAllClasses: 27,
  consumerGenerations: 28,
  nestedCandidates: 29,
  reshaper: 30,
  candidatesInTree: 31,
  forbiddenAggregates: 32,
  namedGroups: 33,
  mappings: 34,
  rootTraits: 35,
  sameSubtree: 36,
  reparenting: 37,
  consumerTypes: 38,
  anyTraits: 39,
} as const;

export type Feature = keyof typeof SINCE;

/** One microversion: its number as text, and which features it has. */
export type Version = Readonly<Record<Feature, boolean>> & { readonly text: string };

const MAX_MINOR_VERSION = Math.max(...Object.values(SINCE));
const VERSIONS = Array.from({ length: MAX_MINOR_VERSION + 1 }, (_, minor): Version => {
  const features = Object.fromEntries(Object.entries(SINCE).map(([feature, since]) => [feature, minor >= since]));
  return { ...(features as Record<Feature, boolean>), text: `1.${minor}` };
});

export const VERSION_HEADER = 'openstack-api-version';
export const VERSION_RANGE = { max_version: `1.${MAX_MINOR_VERSION}`, min_version: '1.0' };

/** The version that a header such as "compute 2.1, placement 1.39" requests. The last placement entry counts. */
export function negotiateVersion(header: string | null): Version {
  const requestedVersions = (header ?? '').split(',').map((entry) => /^placement\s+(.+)$/i.exec(entry.trim())?.[1]);
  const requested = requestedVersions.findLast((text) => text !== undefined) ?? VERSION_RANGE.min_version;
  const [, major, minor] =
    /^(-?\d+)\.(-?\d+)$/.exec(requested === 'latest' ? VERSION_RANGE.max_version : requested) ?? [];
  if (major === undefined) {
    throw new HttpError(
      400,
      `Invalid microversion: invalid version string: ${requested}; expected MAJOR.MINOR or latest`,
    );
  }
  const version = Number(major) === 1 ? VERSIONS[Number(minor)] : undefined;
  if (version) return version;
  throw new HttpError(406, `Invalid microversion: Unacceptable version header: ${requested}`, {
    fields: VERSION_RANGE,
  });
}
