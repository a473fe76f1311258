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
		{stated: "admission.md: Bodies over «32 KiB», together | «2 MiB»", unit: review + "TestOverloadNeverAllows"},
		{stated: "admission.md: Bodies of «1 MiB», «32» reviews in progress", unit: review + "TestAnonymousCallersCannotDelayTheAPIServer"},
		{stated: "admission.md: up to «128» while they wait", unit: review + "TestTurnsFollowTheProcessors"},
		{stated: "admission.md: Connections | «160»", unit: gate + "TestSlowCallersKeepNobodyOut"},
		{stated: "admission.md: kept alive | «96», for «2» minutes", unit: gate + "TestAbandonedConnectionsKeepNobodyOut"},
		{stated: "admission.md: «90»% of the request's `timeout` parameter («10» s", unit: review + "TestOverloadNeverAllows"},

		{stated: "api.md: Time for an answer | «30» s", unit: api + "TestAnEvaluationThatRunsOutOfTimeGivesNoVerdict"},
		{stated: "api.md: «10» s; «60» s between the requests of a stream", unit: api + "TestHowAStreamEnds"},
		{stated: "api.md: «2» s for reflection", unit: api + "TestReflectionDoesNotHoldUpStreams"},
		{stated: "api.md: take an answer | «10» s", unit: api + "TestAnAnswerThatIsNotTakenIsNotKept"},
		{stated: "api.md: «8» unary calls, «8» evaluation streams, «8» for reflection and «64» watches", unit: api + "TestOneUserCannotTakeEveryTurn"},
		{stated: "api.md: Others wait up to «10» s", unit: api + "TestOneUserCannotTakeEveryTurn"},
		{stated: "api.md: included | «192»", unit: api + "TestCallsPastTheLimitAreShedAtOnce"},
		{stated: "api.md: «25» a second", unit: "services/admission/internal/access TestUnknownTokensHarmNeitherTheAPIServerNorKnownCallers"},
		{stated: "api.md: Connections | «160»", unit: api + "TestSilentConnectionsKeepNobodyOut"},
		{stated: "api.md: closed after «15» s", unit: api + "TestSilentConnectionsKeepNobodyOut"},
		{stated: "api.md: «16 KiB» for a value and «1 MiB» in all", unit: api + "TestAnExplanationIsBounded"},

		{stated: "lookups.md: at most «128» subscriptions", unit: "shared/lookup TestSubscriptionsAreLimitedInNumber"},
		{stated: "lookups.md: «32» gets and «8» lists", unit: "shared/lookup TestSlowListsAreLimitedAndDoNotHoldUpGets"},
		{stated: "lookups.md: «2» of those lists may grow past «2 MiB»", unit: "shared/lookup TestLargeListsTakeTurns"},
		{stated: "store.md: «16 MiB» and 8 MiB", unit: "services/store/internal/cluster TestOversizedItemIsRefused"},
		{stated: "authorization.md: longer than «16 KiB»", unit: "internal/rego TestALongNameIsNotSent"},

		{stated: "decryption.md: up to «8,192» bits", unit: "internal/envelope TestUnlock"},
		{stated: "decryption.md: at most «64» recipients", unit: "internal/envelope TestRefusedMessages"},
		{stated: "cleanup.md: `--clientRateLimitBurst` | «100», «200»", unit: "services/cleanup/internal/scheduler TestRunsWhenDueAndAtTheRateLimit"},
		{stated: "generate.md: Secrets hold «2 MiB» of compressed requests", unit: "services/admission/internal/forward TestAFullBacklogIsAnError"},
		{stated: "generate.md: its last «256» triggers", unit: "services/background/internal/effects TestATargetKeepsItsNewestReceipts"},
		{stated: "reports.md: Past «512 KiB» of results", unit: "services/background/internal/reports TestAHugeReportKeepsItsFailuresAndItsSummary"},
		{stated: "operations.md: a burst of «25», queues «256»", unit: "shared/kube TestAFloodIsRateLimitedAndThenForgotten"},
	}
}
