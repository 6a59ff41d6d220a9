package sim

import (
	"time"

	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// Promise names what a failing run has broken. Shrinking keeps a story only if it breaks the same promise.
type Promise string

// The promises, in the order of the invariants that they belong to.
const (
	KeepsWhatIsNeeded Promise = "a version loses its pods or its registration only when nothing needs it"
	WorkHasPods       Promise = "a version that has work has pods"
	KeepsServing      Promise = "the last good version serves until the next one does"
	RollsBack         Promise = "a version that fails its analysis stops serving"
	WorkFinishes      Promise = "every invocation can finish"

	KeepsData     Promise = "no commit destroys data by accident"
	KeepsQuorum   Promise = "a roll takes down one node at a time"
	KeepsSettings Promise = "a rollback keeps the settings that a person has changed, and no others"

	ReplacesSafely Promise = "a node is replaced only when that is allowed, alone, and while the others have all data"
	HoldsEvictions Promise = "no eviction is allowed while a node is away or catching up"

	BackupsAreWhole Promise = "the snapshots of several nodes are cut while none runs"
	StopsBriefly    Promise = "nodes that a backup stops start within its maxDowntime, on the template that they had"
	KeepsBackups    Promise = "what a restore needs stays until its backup is given up"

	ReadyIsTrue    Promise = "Ready means that this commit serves"
	ServingIsReady Promise = "trouble with an old version is not the verdict on the commit"

	Silent       Promise = "the operator is silent at rest and after a restart"
	NoPanic      Promise = "no reconcile panics"
	NoSpinning   Promise = "no object is reconciled without pause"
	ReportsEach  Promise = "status describes the latest commit"
	Heals        Promise = "a good commit heals whatever a bad one did"
	WaitsEnd     Promise = "a wait that the spec does not ask for ends, or becomes Stalled"
	StallsSayWhy Promise = "an object that is Stalled by a pod names the pod and the cause"
	NoLeaks      Promise = "a deletion ends, and leaves nothing behind"

	KeepsToItself  Promise = "a rollback takes no service from another RestateDeployment"
	KeepsOwnership Promise = "no registration takes a service from its owner"
	TellsOfClashes Promise = "an object that has lost a service says so"
	SubscribesOnce Promise = "there is one subscription for each that Git declares, and no other is touched"
)

// grace is how long a promise may stay unkept once events and faults have stopped. It covers the
// operator's longest back-off, a look at Restate, and the start of pods.
const grace = 200 * time.Second

func graceOf(promise Promise) time.Duration {
	if promise == RollsBack || promise == HoldsEvictions {
		// Neither waits for a pod, but only for the operator's next look at Restate.
		return 45 * time.Second
	}
	return grace
}

// ledger is what the checks remember of a run. It holds only what the world has seen, and nothing
// that the operator believes.
type ledger struct {
	lastEvent time.Time
	// podReadyAt is when a pod last became ready, by namespace.
	podReadyAt map[string]time.Time
	// restoring is true while objects vanish only to be created again.
	restoring bool
	// unkeptSince holds when each standing promise was first found unkept.
	unkeptSince map[standingKey]time.Time

	// writtenOff are the ids of deployments whose version a person or a policy has given up, and of
	// the invocations that cannot finish through no fault of the operator.
	writtenOff map[string]bool
	// settings are what a rollback must lead to, by Restate and service.
	settings map[settingsKey]expectedSettings
	// notesMayBeLost is true once the operator may have missed Restate's reply to a registration.
	notesMayBeLost bool

	sharing sharingHistory

	// outage is nil unless a backup has the nodes stopped.
	outage *outage
	// backupDeletedAt is when a person last deleted a backup that had snapshots.
	backupDeletedAt time.Time
	// restored is the cluster that the last restore of volumes has brought back.
	restored *restatemodel.Cluster

	// silent is true while any write or scan breaks a promise, and scansAllowed excepts the scans.
	silent, scansAllowed bool
	// reconciles counts those of each object since countedSince.
	reconciles   map[string]int
	countedSince time.Time
}

type standingKey struct {
	promise Promise
	subject string
}

func newLedger() ledger {
	return ledger{
		unkeptSince: map[standingKey]time.Time{}, writtenOff: map[string]bool{},
		settings: map[settingsKey]expectedSettings{}, reconciles: map[string]int{},
		podReadyAt: map[string]time.Time{},
	}
}

// checkPromises checks those that hold only once the operator has had time. The others are checked at
// the very write that would break them.
func (w *world) checkPromises() {
	for _, a := range w.apps {
		w.standing(WorkHasPods, a.name, a.workWithoutPods)
		w.standing(KeepsServing, a.name, a.serviceWithoutVersion)
		w.standing(RollsBack, a.name, a.failedVersionServes)
		w.standing(KeepsSettings, a.name, a.wrongSettings)
		w.standing(ReadyIsTrue, a.name, a.readyWithoutServing)
		w.standing(ReadyIsTrue, "services of "+a.name, a.notInForce)
		w.standing(TellsOfClashes, a.name, a.silentClash)
		w.standing(ServingIsReady, a.name, a.servingWithoutReady)
		w.standing(ReportsEach, a.name, a.staleStatus)
		w.standing(WaitsEnd, a.name, a.endlessWait)
		w.standing(StallsSayWhy, a.name, a.stallWithoutCause)
		w.standing(NoLeaks, a.name, a.endlessBackgroundDrain)
	}
	w.checkDowntime()
	w.standing(ReadyIsTrue, clusterName, w.cluster.readyWithoutBeingWhole)
	w.standing(ReadyIsTrue, "zones", w.cluster.readyWithoutZones)
	w.standing(ReadyIsTrue, "evictions", w.cluster.readyWithoutEvictions)
	w.standing(HoldsEvictions, clusterName, w.cluster.evictionWhileNodeIsMissed)
	w.standing(ReportsEach, clusterName, w.cluster.staleStatus)
	w.standing(WaitsEnd, clusterName, w.cluster.endlessWait)
	w.standing(StallsSayWhy, clusterName, w.cluster.stallWithoutCause)
}

// standing fails the run if a complaint lasts through a lull. complaint returns "" while the promise is kept.
func (w *world) standing(promise Promise, subject string, complaint func() string) {
	key, text := standingKey{promise, subject}, complaint()
	since, known := w.ledger.unkeptSince[key]
	switch {
	case text == "":
		delete(w.ledger.unkeptSince, key)
	case !known:
		w.ledger.unkeptSince[key] = time.Now()
	case time.Since(later(since, w.ledger.lastEvent)) > graceOf(promise) && time.Since(w.lastFault()) > grace:
		w.failf(promise, "%s", text)
	}
}

func (w *world) noteCall(call engine.Call) {
	if call.Name == restatemodel.TrimCall {
		w.cluster.checkRecordsAreSafe("trims a log")
	}
	isScan := call.Name == restatemodel.ScanQuery || call.Name == restatemodel.LookupQuery
	if w.ledger.silent && (call.Write || (isScan && !w.ledger.scansAllowed)) {
		w.failf(Silent, "it sent %s to %s", call.Name, call.Server)
	}
}

func (w *world) noteReconcile(object string) {
	const window, most = 10 * time.Second, 300
	l := &w.ledger
	if time.Since(l.countedSince) > window {
		l.countedSince = time.Now()
		clear(l.reconciles)
	}
	if l.reconciles[object]++; l.reconciles[object] > most {
		w.failf(NoSpinning, "%s ran %d times in %v", object, most, window)
	}
	w.endStep()
}
