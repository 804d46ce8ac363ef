-- AlterTable
ALTER TABLE "Consumer" ADD COLUMN     "eviction" JSON;

-- AlterTable
ALTER TABLE "Queue" ADD COLUMN     "gracePeriodSeconds" DOUBLE PRECISION NOT NULL DEFAULT 30,
ADD COLUMN     "maxTenantPriority" DOUBLE PRECISION NOT NULL DEFAULT 0,
ADD COLUMN     "minRunSeconds" DOUBLE PRECISION NOT NULL DEFAULT 0,
ADD COLUMN     "parent" TEXT COLLATE "C";

-- AlterTable
ALTER TABLE "QueueItem" ADD COLUMN     "maxRunSeconds" DOUBLE PRECISION,
ADD COLUMN     "orderKey" DOUBLE PRECISION NOT NULL DEFAULT 0,
ADD COLUMN     "setAside" JSON,
ADD COLUMN     "sharedPriority" DOUBLE PRECISION NOT NULL DEFAULT 0,
ADD COLUMN     "startAt" TIMESTAMPTZ(3);

-- Waiting items keep their order.
UPDATE "QueueItem" SET "sharedPriority" = priority WHERE priority <> 0;

-- A set-aside moves from its queue to the item of its gang that has the lowest id.
UPDATE "QueueItem" SET "setAside" = (owner."setAside"::jsonb || '{"startAt": null}')::json
FROM (
  SELECT "setAside", (SELECT min(place->>'itemId' COLLATE "C") FROM json_array_elements("setAside"->'places') place) AS id
  FROM "Queue" WHERE json_typeof("setAside") = 'object'
) owner
WHERE "QueueItem".id = owner.id;

ALTER TABLE "Queue" DROP COLUMN "setAside";
