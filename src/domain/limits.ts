/** Every bound on size, nesting and waiting. Each lies above real use; passing one is refused by name. */
export const LIMITS = {
  // HTTP
  bodyBytes: 32 * 1024 * 1024,
  headerBytes: 128 * 1024,
  openRequests: 8192,
  openBodyBytes: 128 * 1024 * 1024,
  /** How long a request may wait for a busy server to start on it. */
  waitToStartSeconds: 2,
  drainSeconds: 20,

  // GraphQL
  queryCharacters: 1024 * 1024,
  queryTokens: 50_000,
  queryDepth: 20,
  queryAliases: 100,
  /** Operations and fragments in one document. */
  queryDefinitions: 200,
  /** Fields and fragment spreads in one document, once fragments are written out. */
  queryFields: 2000,
  /** The work of checking that fields which are selected twice agree. */
  queryRepeats: 20_000,
  queryCost: 2_000_000,
  /** Brackets and braces inside one another, in a query's text or its variables. */
  inputDepth: 200,
  /** Values in one request's variables. */
  inputValues: 2_000_000,
  /** Objects in one request's variables. Coercing an object costs many times as much as a scalar. */
  inputObjects: 500_000,
  /** Items of one list, or keys of one object, in the variables. */
  inputCollectionSize: 100_000,
  /** The query texts that automatic persisted queries keep, on one server. */
  persistedQueryBytes: 16 * 1024 * 1024,
  /** One message from a WebSocket client. */
  webSocketMessageBytes: 128 * 1024,
  cachedQueryBytes: 64 * 1024 * 1024,
  errorsPerReply: 100,
  defaultPageSize: 100,
  pageSize: 1000,

  // The fleet
  providersPerSync: 10_000,
  treeDepth: 64,
  inventoriesPerProvider: 1000,
  namesPerList: 2000,
  capabilitiesPerProvider: 1000,

  // Search
  /** Groups in one request, each copy counted. */
  groupsPerRequest: 256,
  /** JSON values in one request, over all its lists. */
  requestValues: 50_000,
  candidates: 10_000,
  /** The highest count of how many more would fit. */
  headroom: 100_000,
  /** Providers tried for one answer, beyond those that any answer of its size needs. */
  searchSteps: 1_000_000,
  /** Providers tried for one host's next candidate, so that one hard host cannot use up the search. */
  searchStepsPerHost: 100_000,

  // Writes
  waitingWrites: 4096,
  /** The consumers that all waiting writes name. */
  waitingConsumers: 40_000,
  commandsPerCommit: 256,
  consumersPerCall: 10_000,
  allocationsPerConsumer: 1000,
  labelsPerConsumer: 64,
  /** The JSON of the request that a consumer stores, and likewise of its hints. */
  storedRequestBytes: 32 * 1024,
  /** The requests, hints and labels of a project's consumers, as JSON, less `uncountedBytesPerConsumer` for each. */
  storedBytesPerProject: 64 * 1024 * 1024,
  uncountedBytesPerConsumer: 1024,
  /** Released ids whose last generation is recorded. Beyond it, the lowest generations are merged into one floor. */
  releasedGenerations: 100_000,
  movesPerCall: 1000,
  /** Destinations tried for an affinity group that moves together. */
  groupMoveAttempts: 32,
  holdSeconds: 366 * 24 * 3600,
  /** Holds, or waiting items, that are ended in one commit. */
  expiriesPerCommit: 1000,
  idempotencySeconds: 24 * 3600,
  /** The results in all idempotency records. Beyond it, the oldest records keep only their key. */
  idempotencyResultBytes: 4 * 1024 * 1024 * 1024,
  embeddedIdempotencyResultBytes: 128 * 1024 * 1024,

  // Scheduling
  /** Candidates compared within one host. Those that differ only in which of two alike devices they take count once. */
  rankedPerHost: 512,
  /** Candidates compared in one ranking. Past it, each further host shows only its first few. */
  rankedInAll: 200_000,
  rankingCacheBytes: 64 * 1024 * 1024,
  /** How long plugins' filters and weighers may take in one host selection. */
  pluginRuleMs: 1000,
  /** How long a rule that has timed out fails at once, for the same project or request. */
  pluginSuspensionMs: 10_000,
  alternates: 100,
  rulesPerPolicy: 64,
  optionCharacters: 256 * 1024,
  revisionsPerPolicy: 100,
  serverGroupsPerProject: 10_000,

  // Batches
  optimizeMs: 60_000,
  /** Host searches, or equivalent work, for backtracking in one gang, in addition to two greedy passes. */
  gangSearchSteps: 50_000,
  topologyLevels: 8,
  /** Batches planned at once, each on a worker thread. */
  planners: 4,
  /** Batches that wait for a thread. */
  waitingBatches: 64,
  /** How long a plugin's strategy may run past its time limit, and a millisecond more for each item. */
  pluginGraceMs: 2000,
  /** The memory of one planning thread. */
  plannerHeapMb: 2048,

  // Queues
  waitingItems: 500_000,
  waitingItemsPerProject: 200_000,
  /** The requests, hints and labels of a project's waiting items, as JSON. */
  waitingBytesPerProject: 128 * 1024 * 1024,
  reservationsPerProject: 1000,
  /** Queues on the path from a root queue to a leaf. */
  queueDepth: 8,
  /** Host searches, or equivalent work, after which granting continues in the next commit. */
  queueEffort: 1000,
  /** The same for planning the reservations of one `enqueue`, which is refused beyond it. */
  reservationEffort: 100_000,
  /** The members of a larger gang are placed this many at a time, over several commits if needed. */
  gangChunkSize: 250,
  /** The entries ahead of an item that `estimatedStartAt` takes into account. */
  forecastDepth: 100,
  /** Failure domains tried sequentially for a gang that must stay together. */
  gangAttempts: 32,

  // The change log, and those who watch it
  logSeconds: 7 * 24 * 3600,
  logEntries: 1_000_000,
  /** Before compression. The oldest entry that is kept may extend past it. */
  logBytes: 4 * 1024 * 1024 * 1024,
  embeddedLogBytes: 512 * 1024 * 1024,
  logPageBytes: 2 * 1024 * 1024,
  /** Changes looked at for one page of the history. Past it, the page comes back short. */
  historyScan: 100_000,
  subscriptions: 1000,
  /** So that one tenant cannot take them all. */
  subscriptionsPerProject: 100,
  /** How long a subscriber may leave an event unread. */
  stalledReaderSeconds: 30,
  /** The part of the log that subscribers share in memory. */
  cachedLogChanges: 50_000,
  /** Resource classes, and queues, that have series of their own. The others are added up. */
  metricLabelValues: 100,

  // Usage reports
  usageBuckets: 1000,
  usageRows: 100_000,
  /** Closed usage intervals of less than an hour. Beyond it, the oldest are merged into hourly totals. */
  shortUsageIntervals: 1_000_000,
  embeddedShortUsageIntervals: 100_000,

  // Identity
  /** Tokens whose validation by Keystone is cached. */
  cachedIdentities: 10_000,
  /** How long Keystone's word on a token is trusted. */
  identitySeconds: 300,
  /** Questions to Keystone at one time. */
  identityChecks: 256,

  // Files
  /** A file that the command line reads. */
  fleetFileBytes: 64 * 1024 * 1024,
  /** Values in a YAML file, with its aliases written out. */
  fileValues: 5_000_000,
  /** Names in one file, after expanding ranges such as node[01-16]. */
  expandedNames: 1_000_000,
  /** An input of `berth convert`. kubectl prints up to 50 KiB a node. */
  convertFileBytes: 500 * 1024 * 1024,
  /** GPUs that `berth convert` expands into child providers of one host. */
  gpusPerHost: 1024,
} as const;
