-- AlterTable
ALTER TABLE "Receipt" ADD COLUMN     "totalBytes" BIGINT,
ALTER COLUMN "result" DROP NOT NULL;
UPDATE "Receipt" SET "totalBytes" = totals.bytes
FROM (SELECT id, sum(octet_length(result)) OVER (ORDER BY "createdAt", id) AS bytes FROM "Receipt") totals
WHERE "Receipt".id = totals.id;

-- CreateTable
CREATE TABLE "UsageTotal" (
    "hour" INTEGER NOT NULL,
    "keyHash" UUID NOT NULL,
    "projectId" TEXT COLLATE "C" NOT NULL,
    "userId" TEXT COLLATE "C" NOT NULL,
    "queue" TEXT COLLATE "C",
    "zone" TEXT COLLATE "C",
    "resourceClass" TEXT COLLATE "C" NOT NULL,
    "amountMs" DOUBLE PRECISION NOT NULL,
    "startMs" BIGINT NOT NULL,
    "endMs" BIGINT NOT NULL,

    CONSTRAINT "UsageTotal_pkey" PRIMARY KEY ("hour","keyHash")
);

-- CreateIndex
CREATE INDEX "Receipt_totalBytes_idx" ON "Receipt"("totalBytes") WHERE ("totalBytes" IS NOT NULL);

-- CreateIndex
CREATE INDEX "UsageInterval_short_idx" ON "UsageInterval"("endMs") WHERE (("endMs" - "startMs") < 3600000);
