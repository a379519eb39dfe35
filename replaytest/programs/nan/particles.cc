/* Two particles collide. Vector code permutes the members of these structs. */
#include <mpi.h>

#include <algorithm>
#include <vector>

struct Particle {
    float position, velocity;
    double mass;
};

static std::vector<Particle> particles(500);
static std::vector<float> densities(particles.size());

__attribute__((noinline)) static void compute_densities()
{
    for (size_t i = 1; i < particles.size(); i++) {
        float gap = std::max(particles[i].position - particles[i - 1].position, 0.f);

        densities[i] = particles[i].mass / gap; // the division
    }
}

__attribute__((noinline)) static void move_particles(float time_step)
{
    for (size_t i = 1; i + 1 < particles.size(); i++)
        particles[i].velocity += 1e-12f * (densities[i + 1] - densities[i - 1]);
    for (Particle &particle : particles)
        particle.position += time_step * particle.velocity;
}

int main(int argc, char **argv)
{
    double energy = 0;

    MPI_Init(&argc, &argv);
    for (size_t i = 0; i < particles.size(); i++)
        particles[i] = {i * 0.01f, i == 300 ? 6.f : 1.f, 1.0 + i};
    for (int step = 0; step < 8; step++) {
        compute_densities();
        move_particles(0.001f);
    }
    for (const Particle &particle : particles)
        energy += particle.mass * particle.velocity * particle.velocity;
    MPI_Allreduce(MPI_IN_PLACE, &energy, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
