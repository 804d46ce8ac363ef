-- AlterTable
ALTER TABLE "LogEntry" ADD COLUMN "totalBytes" BIGINT;
UPDATE "LogEntry" SET "totalBytes" = totals.bytes
FROM (SELECT sequence, sum(octet_length(commands)) OVER (ORDER BY sequence) AS bytes FROM "LogEntry") totals
WHERE "LogEntry".sequence = totals.sequence;
-- Without a default, a server of an older release can no longer commit, and so cannot skip the usage intervals.
ALTER TABLE "LogEntry" ALTER COLUMN "totalBytes" SET NOT NULL;

-- CreateTable
CREATE TABLE "UsageInterval" (
    "consumerCreatedAt" TIMESTAMPTZ(3) NOT NULL,
    "consumerId" TEXT COLLATE "C" NOT NULL,
    "sequence" BIGINT NOT NULL,
    "isDestination" BOOLEAN NOT NULL,
    "projectId" TEXT COLLATE "C" NOT NULL,
    "userId" TEXT COLLATE "C" NOT NULL,
    "queue" TEXT COLLATE "C",
    "anchorId" UUID,
    "amounts" TEXT COLLATE "C" NOT NULL,
    "startMs" BIGINT NOT NULL,
    "endMs" BIGINT,

    CONSTRAINT "UsageInterval_pkey" PRIMARY KEY ("consumerCreatedAt","consumerId","sequence","isDestination")
);

-- CreateTable
CREATE TABLE "ProviderZone" (
    "providerId" UUID NOT NULL,
    "sequence" BIGINT NOT NULL,
    "zone" TEXT COLLATE "C",
    "startMs" BIGINT NOT NULL,

    CONSTRAINT "ProviderZone_pkey" PRIMARY KEY ("providerId","sequence")
);

-- CreateIndex
CREATE INDEX "UsageInterval_endMs_idx" ON "UsageInterval"("endMs");

-- Existing consumers count from their creation, with their present amounts.
INSERT INTO "UsageInterval" ("consumerCreatedAt", "consumerId", sequence, "isDestination", "projectId", "userId", queue,
  "anchorId", amounts, "startMs")
SELECT "createdAt", id, 0, false, "projectId", "userId", queue, "anchorIds"[1]::uuid,
  (
    SELECT coalesce(json_object_agg("resourceClass", amount)::text, '{}') FROM (
      SELECT "resourceClass", sum(amount) AS amount
      FROM "Allocation", json_to_recordset(resources) AS resource("resourceClass" text, amount int8)
      WHERE "consumerId" = "Consumer".id GROUP BY 1 ORDER BY 1
    ) totals
  ),
  extract(epoch FROM "createdAt") * 1000
FROM "Consumer" ORDER BY 1, 2;

-- Existing providers count as having always been in the present zone of their root.
INSERT INTO "ProviderZone" ("providerId", sequence, zone, "startMs")
WITH RECURSIVE zoned(id, zone) AS (
  SELECT root.id, min(zone COLLATE "C")
  FROM "Provider" root, unnest(aggregates) aggregate_id, "Aggregate"
  WHERE "parentId" IS NULL AND "Aggregate".id::text = aggregate_id AND zone IS NOT NULL GROUP BY 1
  UNION ALL SELECT child.id, zone FROM zoned JOIN "Provider" child ON child."parentId" = zoned.id
)
SELECT id, 0, zone, 0 FROM zoned;

ANALYZE "UsageInterval", "ProviderZone";
