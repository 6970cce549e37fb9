// Package freeway generates a day of GPS fixes on a road modelled on Interstate
// 880 between Fremont and Oakland, California.
//
// The day runs from 05:00 to 18:00. It has a morning and an evening rush, each
// with a jam that builds slowly; a burst of traffic when a crowd leaves the
// Coliseum; and a crash that is still blocking the road when the day ends.
package freeway
