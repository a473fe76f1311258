package celpolicy

import (
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fieldType is the type of a Kubernetes object or of one of its fields.
type fieldType interface {
	Name() string
	// isStruct is true if the names of its fields are known.
	isStruct() bool
	// child is empty if there is no such field.
	child(name string) Fields
}

// linkedType is one that the program has anyway. Embedding the reflect.Type would link its MethodByName, and
// with that every method in the program.
type linkedType struct{ of reflect.Type }

func typeOf[T any]() fieldType { return linkedType{reflect.TypeFor[T]()} }

func (t linkedType) Name() string { return t.of.Name() }

func (t linkedType) isStruct() bool { return t.of.Kind() == reflect.Struct }

func (t linkedType) child(name string) (found Fields) {
	for member := range t.of.Fields() {
		switch tag, _, _ := strings.Cut(member.Tag.Get("json"), ","); {
		case tag == "" && member.Anonymous && member.Type.Kind() == reflect.Struct:
			found = append(found, linkedType{member.Type}.child(name)...)
		case tag == name && member.Type.Kind() == reflect.Pointer:
			found = append(found, linkedType{member.Type.Elem()})
		case tag == name:
			found = append(found, linkedType{member.Type})
		}
	}
	return found
}

// listedType is one of the groups apps and batch, whose Go types would add about 1 MiB to each service that links the
// engine. A test compares the lists with those types.
type listedType string

func (t listedType) Name() string { return string(t) }

func (t listedType) isStruct() bool { return t.fields() != "" }

func (t listedType) child(name string) Fields {
	for entry := range strings.FieldsSeq(t.fields()) {
		switch field, of, _ := strings.Cut(entry, ":"); {
		case field != name:
		case field == "metadata":
			return Fields{typeOf[metav1.ObjectMeta]()}
		case field == "selector":
			return Fields{typeOf[metav1.LabelSelector]()}
		case field == "template":
			return Fields{typeOf[corev1.PodTemplateSpec]()}
		default:
			return Fields{listedType(of)}
		}
	}
	return nil
}

// fields has the name of each field, and after a colon its type if that is listed too.
func (t listedType) fields() string {
	switch t {
	case "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob":
		return "apiVersion kind metadata spec:" + string(t) + "Spec status:" + string(t) + "Status"
	case "DeploymentSpec":
		return "replicas selector template strategy:DeploymentStrategy minReadySeconds revisionHistoryLimit paused progressDeadlineSeconds"
	case "DeploymentStrategy":
		return "type rollingUpdate:RollingUpdateDeployment"
	case "RollingUpdateDeployment", "RollingUpdateDaemonSet":
		return "maxUnavailable maxSurge"
	case "DeploymentStatus":
		return "observedGeneration replicas updatedReplicas readyReplicas availableReplicas unavailableReplicas terminatingReplicas conditions collisionCount"
	case "StatefulSetSpec":
		return `replicas selector template volumeClaimTemplates serviceName podManagementPolicy updateStrategy:StatefulSetUpdateStrategy revisionHistoryLimit
			minReadySeconds persistentVolumeClaimRetentionPolicy:StatefulSetPersistentVolumeClaimRetentionPolicy ordinals:StatefulSetOrdinals`
	case "StatefulSetUpdateStrategy":
		return "type rollingUpdate:RollingUpdateStatefulSetStrategy"
	case "RollingUpdateStatefulSetStrategy":
		return "partition maxUnavailable"
	case "StatefulSetPersistentVolumeClaimRetentionPolicy":
		return "whenDeleted whenScaled"
	case "StatefulSetOrdinals":
		return "start"
	case "StatefulSetStatus":
		return "observedGeneration replicas readyReplicas currentReplicas updatedReplicas currentRevision updateRevision collisionCount conditions availableReplicas"
	case "DaemonSetSpec":
		return "selector template updateStrategy:DaemonSetUpdateStrategy minReadySeconds revisionHistoryLimit"
	case "DaemonSetUpdateStrategy":
		return "type rollingUpdate:RollingUpdateDaemonSet"
	case "DaemonSetStatus":
		return `currentNumberScheduled numberMisscheduled desiredNumberScheduled numberReady observedGeneration updatedNumberScheduled numberAvailable
			numberUnavailable collisionCount conditions`
	case "ReplicaSetSpec":
		return "replicas minReadySeconds selector template"
	case "ReplicaSetStatus":
		return "replicas fullyLabeledReplicas readyReplicas availableReplicas terminatingReplicas observedGeneration conditions"
	case "JobSpec":
		return `parallelism completions activeDeadlineSeconds podFailurePolicy:PodFailurePolicy successPolicy:SuccessPolicy backoffLimit backoffLimitPerIndex
			maxFailedIndexes selector manualSelector template ttlSecondsAfterFinished completionMode suspend podReplacementPolicy managedBy
			scheduling:JobSchedulingConfiguration`
	case "PodFailurePolicy", "SuccessPolicy":
		return "rules"
	case "JobSchedulingConfiguration":
		return "schedulingPolicy schedulingConstraints disruptionMode resourceClaims"
	case "JobStatus":
		return "conditions startTime completionTime active succeeded failed terminating completedIndexes failedIndexes uncountedTerminatedPods:UncountedTerminatedPods ready"
	case "UncountedTerminatedPods":
		return "succeeded failed"
	case "CronJobSpec":
		return "schedule timeZone startingDeadlineSeconds concurrencyPolicy suspend jobTemplate:JobTemplateSpec successfulJobsHistoryLimit failedJobsHistoryLimit"
	case "JobTemplateSpec":
		return "metadata spec:JobSpec"
	case "CronJobStatus":
		return "active lastScheduleTime lastSuccessfulTime"
	}
	return ""
}
