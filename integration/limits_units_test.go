package integration

// limitsInUnitTests are times, rates and queues, which only a fake clock can pin down, and sizes that a real
// process cannot be brought to in a few seconds.
func limitsInUnitTests() []limit {
	const (
		api    = "services/admission/internal/api "
		gate   = "services/admission/internal/gate "
		review = "services/admission/internal/review "
	)
	return []limit{
		{value: 32 << 10, unit: review + "TestOverloadNeverAllows"},
		{value: 1 << 20, unit: review + "TestAnonymousCallersCannotDelayTheAPIServer"},
		{value: 128, unit: review + "TestTurnsFollowTheProcessors"},
		{value: 160, unit: gate + "TestSlowCallersKeepNobodyOut"},
		{value: 96, unit: gate + "TestAbandonedConnectionsKeepNobodyOut"},
		{value: 90, unit: review + "TestOverloadNeverAllows"},

		{value: 30, unit: api + "TestAnEvaluationThatRunsOutOfTimeGivesNoVerdict"},
		{value: 10, unit: api + "TestHowAStreamEnds"},
		{value: 2, unit: api + "TestReflectionDoesNotHoldUpStreams"},
		{value: 10, unit: api + "TestAnAnswerThatIsNotTakenIsNotKept"},
		{value: 8, unit: api + "TestOneUserCannotTakeEveryTurn"},
		{value: 10, unit: api + "TestOneUserCannotTakeEveryTurn"},
		{value: 192, unit: api + "TestCallsPastTheLimitAreShedAtOnce"},
		{value: 25, unit: "services/admission/internal/access TestUnknownTokensHarmNeitherTheAPIServerNorKnownCallers"},
		{value: 160, unit: api + "TestSilentConnectionsKeepNobodyOut"},
		{value: 15, unit: api + "TestSilentConnectionsKeepNobodyOut"},
		{value: 16 << 10, unit: api + "TestAnExplanationIsBounded"},

		{value: 128, unit: "shared/lookup TestSubscriptionsAreLimitedInNumber"},
		{value: 32, unit: "shared/lookup TestSlowListsAreLimitedAndDoNotHoldUpGets"},
		{value: 2, unit: "shared/lookup TestLargeListsTakeTurns"},
		{value: 16 << 20, unit: "services/store/internal/cluster TestOversizedItemIsRefused"},
		{value: 16 << 10, unit: "internal/rego TestALongNameIsNotSent"},

		{value: 8192, unit: "internal/envelope TestUnlock"},
		{value: 64, unit: "internal/envelope TestRefusedMessages"},
		{value: 100, unit: "services/cleanup/internal/scheduler TestRunsWhenDueAndAtTheRateLimit"},
		{value: 2 << 20, unit: "services/admission/internal/forward TestAFullBacklogIsAnError"},
		{value: 256, unit: "services/background/internal/effects TestATargetKeepsItsNewestReceipts"},
		{value: 512 << 10, unit: "services/background/internal/reports TestAHugeReportKeepsItsFailuresAndItsSummary"},
		{value: 25, unit: "shared/kube TestAFloodIsRateLimitedAndThenForgotten"},
	}
}
